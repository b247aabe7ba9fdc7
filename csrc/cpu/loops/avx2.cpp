// The loops for AVX2. level.cpp asks the processor for the same features.
#ifdef __x86_64__
#include "csrc/cpu/loops/baseline.h"

#define BLIT_LEVEL avx2
#define BLIT_VECTOR_BYTES 32
BLIT_BEGIN_TARGET("avx2,f16c")
#include "csrc/cpu/loops/table.h"
BLIT_END_TARGET

constinit const blit::cpu::Loops blit::cpu::kAvx2Loops = avx2::table();
#endif
