// Each walk's kernels are compiled in a file of their own, so that they build in parallel.
#pragma once

#include "csrc/cuda/kernels.h"

namespace blit::cuda {

void run_rows(const Plan& plan, const Launcher& launcher);
void run_transpose(const Plan& plan, const Launcher& launcher);
void run_packed(const Plan& plan, const Launcher& launcher);
void run_strided(const Plan& plan, const Launcher& launcher);
void run_reshape(const Plan& plan, const Launcher& launcher);
void run_update(const Plan& plan, const Launcher& launcher);
void run_swap(const Plan& plan, const Launcher& launcher);

}  // namespace blit::cuda
