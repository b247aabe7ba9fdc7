// convert_ where a side has 4-bit codes. It computes where the other side is, so that the link
// carries the codes. A GPU does a dense tensor in one pass, and any other in pieces through
// scratch. For rare formulas, and on the CPU, an ordinary convert_ meets the codes there as e5m2,
// or leaves float32 for them.
#pragma once

#include "csrc/scaled/convert.h"

namespace blit {

void convert_four_bits(Executor& executor, Converting work);

}  // namespace blit
