// Everything that the loops include from outside this folder.
//
// A level includes this first and only then widens the instruction set, by a pragma. With a
// compiler flag, an inline function of a shared header would be compiled for that level too, and
// the linker could pick that copy for callers on a processor that lacks the level.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "csrc/core/cast.h"
#include "csrc/cpu/loops.h"

static_assert(std::endian::native == std::endian::little);

#define BLIT_PRAGMA(text) _Pragma(#text)
#ifdef __clang__
#define BLIT_BEGIN_TARGET(features) \
  BLIT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define BLIT_END_TARGET BLIT_PRAGMA(clang attribute pop)
#else
#define BLIT_BEGIN_TARGET(features) BLIT_PRAGMA(GCC push_options) BLIT_PRAGMA(GCC target(features))
#define BLIT_END_TARGET BLIT_PRAGMA(GCC pop_options)
#endif
