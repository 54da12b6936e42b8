#include <cstring>

#include "ops/view.hpp"

namespace tenon::cpu {
namespace {

template <int64_t kBytes>
void collect(const std::byte* const* blocks, const int32_t* offsets, int64_t count,
             std::byte* target) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(target + i * kBytes, blocks[i] + offsets[i], kBytes);
  }
}

}  // namespace

/// The decoder's inputs for each value.
struct Decoder::Tile {
  alignas(64) int32_t numbers[kTile];
  alignas(64) float scales[kTile];
  const std::byte* blocks[kTile];
  float tensor_scale;
};

void Decoder::decode(const Tile& tile, int64_t count, float* target) const {
  const auto fetch = [&](const sdk::Instruction& source, const void* a,
                         void* buffer) -> const void* {
    if (source.opcode == TENON_IR_BLOCK_LOAD) {
      const auto type = static_cast<TenonType>(source.immediate);
      const int64_t bytes = sdk::type_bytes(type);
      alignas(64) std::byte stored[kTile * 4];
      const auto gather = bytes == 1 ? collect<1> : (bytes == 2 ? collect<2> : collect<4>);
      gather(tile.blocks, static_cast<const int32_t*>(a), count, stored);
      tier_.elements.widen(type, stored, count, buffer);
      return buffer;
    }
    if (source.opcode == TENON_IR_TABLE_LOAD) {
      std::ranges::transform(std::span(static_cast<const int32_t*>(a), count),
                             static_cast<int32_t*>(buffer),
                             [&](int32_t number) { return scheme_.decoder.table[number]; });
      return buffer;
    }
    if (source.immediate < 2) {
      return source.immediate == 0 ? static_cast<const void*>(tile.numbers) : tile.scales;
    }
    std::fill_n(static_cast<float*>(buffer), count, tile.tensor_scale);
    return buffer;
  };
  program_.run(count, fetch, [&](size_t, const void* values) {
    std::memcpy(target, values, count * sizeof(float));
  });
}

void Decoder::read_plain(sdk::QuantizedParts<const std::byte> source, int64_t offset,
                         int64_t stride, int64_t count, float* target) const {
  Tile tile;
  tile.tensor_scale = sdk::scale_at(scheme_.tensor_scale_type, source.tensor_scale, 0);
  for_pieces({0, count}, program_.tile(), [&](Range piece) {
    for (int64_t i = 0; i < piece.count;) {
      const int64_t place = offset + (piece.first + i) * stride;
      const int64_t block = place / scheme_.block;
      const float scale = sdk::scale_at(scheme_.scale_type, source.scales, block);
      for (int64_t number = place % scheme_.block; number < scheme_.block && i < piece.count;
           number += stride, ++i) {
        tile.numbers[i] = static_cast<int32_t>(number);
        tile.scales[i] = scale;
        tile.blocks[i] = source.data + block * scheme_.block_bytes;
      }
    }
    decode(tile, piece.count, target + piece.first);
  });
}

// A step of the layout stands in for a block: the decoder of a scaled scheme finds a code by its
// number alone.
void Decoder::read_packed(const PanelLayout& layout, const std::byte* packed, int64_t row,
                          Range columns, float* target) const {
  const PanelFormat& format = layout.format();
  // No format has more than 9 bits a value, and a tile may straddle two of the largest steps.
  std::byte restored[4 * kTile];
  Tile tile;
  tile.tensor_scale = layout.tensor_scale(packed);
  for_pieces(columns, program_.tile(), [&](Range piece) {
    const int64_t first_step = piece.first / format.step;
    layout.restore(packed, row, {first_step, sdk::divide_up(piece.end(), format.step) - first_step},
                   restored);
    const std::byte* step = restored;
    int64_t number = piece.first % format.step;
    for (int64_t i = 0; i < piece.count;) {
      const int64_t block = (piece.first + i) / layout.block();
      const float scale = layout.block_scale(packed, row, block);
      for (; i < std::min(piece.count, (block + 1) * layout.block() - piece.first); ++i) {
        tile.numbers[i] = static_cast<int32_t>(number);
        tile.scales[i] = scale;
        tile.blocks[i] = step;
        if (++number == format.step) {
          number = 0;
          step += format.step_bytes;
        }
      }
    }
    decode(tile, piece.count, target + piece.first - columns.first);
  });
}

}  // namespace tenon::cpu
