// What ROPE's own kernel shares with a matmul that ends in one.
#pragma once

#include "tenon/sdk/gpu/source.hpp"

namespace tenon::sdk::gpu {

struct Rotation {
  Rotation(const Request& request, const Node& rope)
      : head_size(rope.integer(TENON_ATTRIBUTE_HEAD_SIZE)),
        pairs(request.values[rope.inputs[2]].size(0).factor),
        interleaved(rope.integer(TENON_ATTRIBUTE_INTERLEAVED) != 0) {}

  int64_t head_size;
  int64_t pairs;
  bool interleaved;
};

/// Includes the file "rotation", and defines `float name(row, pair)`.
void define_angle(Source& source, const Node& rope, const std::string& name);

}  // namespace tenon::sdk::gpu
