// A layout, and the times of its candidate tiles.
#pragma once

#include <iosfwd>
#include <map>
#include <string>

#include "csrc/cuda/tile/choice.h"

namespace blit::fit {

struct Sample {
  std::string layout;                  // A line of layouts.py.
  float flat;                          // Microseconds for a flat copy of as many bytes,
  float strided;                       // for the Strided walk,
  std::map<std::string, float> tiles;  // and for each candidate, by name_of().
};

struct Copy {
  Plan plan;          // Its addresses count from the start of each buffer.
  int64_t dst_bytes;  // Of the buffers.
  int64_t src_bytes;

  explicit Copy(const std::string& layout);
};

std::vector<cuda::TileShape> candidates_of(const Plan& plan, const cuda::DeviceFacts& device);
std::string name_of(const cuda::TileShape& shape);

void write(std::ostream& out, const cuda::DeviceFacts& device);
void write(std::ostream& out, const Sample& sample);
bool read(std::istream& in, cuda::DeviceFacts& device);
bool read(std::istream& in, Sample& sample);

}  // namespace blit::fit
