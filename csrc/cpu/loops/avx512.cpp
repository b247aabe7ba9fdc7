// The loops for AVX-512. level.cpp asks the processor for the same features.
#ifdef __x86_64__
#include "csrc/cpu/loops/baseline.h"

#define BLIT_LEVEL avx512
#define BLIT_VECTOR_BYTES 64
BLIT_BEGIN_TARGET("avx2,f16c,avx512f,avx512bw,avx512dq,avx512vl")
#include "csrc/cpu/loops/table.h"
BLIT_END_TARGET

constinit const blit::cpu::Loops blit::cpu::kAvx512Loops = avx512::table();
#endif
