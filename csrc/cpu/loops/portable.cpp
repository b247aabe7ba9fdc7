// The loops for any processor: SSE2 on x86-64, NEON on aarch64.
#include "csrc/cpu/loops/baseline.h"

#define BLIT_LEVEL portable
#define BLIT_VECTOR_BYTES 16
#include "csrc/cpu/loops/table.h"

constinit const blit::cpu::Loops blit::cpu::kPortableLoops = portable::table();
