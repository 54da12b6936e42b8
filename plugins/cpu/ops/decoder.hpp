// Decodes any quantization scheme, by running its decoder over a tile of values.
#pragma once

#include "ops/panel_layout.hpp"
#include "ops/program.hpp"

namespace tenon::cpu {

class Decoder {
 public:
  Decoder(const Tier& tier, const sdk::Scheme& scheme);

  /// The values at `offset`, `offset + stride` and so on of a plain tensor.
  void read_plain(sdk::QuantizedParts<const std::byte> source, int64_t offset, int64_t stride,
                  int64_t count, float* target) const;
  /// Part of a row of a packed tensor.
  void read_packed(const PanelLayout& layout, const std::byte* packed, int64_t row, Range columns,
                   float* target) const;

 private:
  struct Tile;

  void decode(const Tile& tile, int64_t count, float* target) const;

  const Tier& tier_;
  const sdk::Scheme& scheme_;
  Program program_;
};

}  // namespace tenon::cpu
