// QUANTIZE, by the rule in abi/scheme.h. Each thread takes whole blocks.
#include <cmath>
#include <cstring>

#include "ops/operation.hpp"

namespace tenon::cpu {
namespace {

/// Packs codes of `kBits` bits, from the low bits of each byte up.
template <int kBits>
void pack_codes(const std::byte* codes, int64_t bytes, std::byte* target) {
  for (int64_t i = 0; i < bytes; ++i) {
    std::byte packed{};
#pragma GCC unroll 4
    for (int j = 0; j < 8 / kBits; ++j) {
      packed |= (codes[i * (8 / kBits) + j] & std::byte{(1 << kBits) - 1}) << (j * kBits);
    }
    target[i] = packed;
  }
}

class BlockWriter {
 public:
  BlockWriter(const Tier& tier, const sdk::Scheme& scheme) : tier_(tier), scheme_(scheme) {}

  /// Writes block number `block` from at most a block of values, under the stored tensor scale.
  void write(const float* values, int64_t count, float tensor_scale,
             sdk::QuantizedParts<std::byte> target, int64_t block) const {
    std::byte* data = target.data + block * scheme_.block_bytes;
    float step = tensor_scale;
    if (rule_.scale_type != TENON_TYPE_NONE) {
      step *= write_scale(tier_.rows.peak(values, count), tensor_scale,
                          gguf_ ? data : target.scales + block * scale_bytes_);
    }
    for_pieces({0, scheme_.block}, kTile, [&](Range tile) {
      const int64_t present = std::clamp<int64_t>(count - tile.first, 0, tile.count);
      const int64_t bytes = (tile.count * bits_ + 7) / 8;
      std::byte codes[kTile];
      tier_.elements.encode(rule_.value_type, values + std::min(tile.first, count), present, step,
                            rule_.full_range ? -top_ - 1 : -top_, top_, codes);
      std::fill(codes + present, codes + sdk::round_up(tile.count, 4), std::byte{});
      pack(codes, bytes, data + (gguf_ ? scale_bytes_ : tile.first * bits_ / 8));
    });
  }

 private:
  /// Returns the scale as stored.
  float write_scale(float peak, float tensor_scale, std::byte* target) const {
    const float ideal = rule_.full_range && rule_.scale_type != TENON_TYPE_E8M0
                            ? peak / -(top_ + 1)
                            : std::fabs(peak) / top_;
    const float scale = tensor_scale == 0 ? 0 : ideal / tensor_scale;
    uint32_t bits =
        sdk::encode_float(rule_.scale_type, std::clamp(scale, -largest_scale_, largest_scale_));
    const float stored = sdk::decode_float(rule_.scale_type, bits);
    bits = stored == 0 ? 0 : bits;
    std::memcpy(target, &bits, scale_bytes_);
    return stored;
  }

  void pack(const std::byte* codes, int64_t bytes, std::byte* target) const {
    if (bits_ == 8) {
      std::memcpy(target, codes, bytes);
    } else if (gguf_) {
      // Q4_0 raises each code by 8, and has the second half of a block in the high nibbles.
      for (int64_t i = 0; i < bytes; ++i) {
        target[i] = ((codes[i] & std::byte{15}) | codes[i + bytes] << 4) ^ std::byte{0x88};
      }
    } else if (bits_ == 4) {
      pack_codes<4>(codes, bytes, target);
    } else {
      pack_codes<2>(codes, bytes, target);
    }
  }

  const Tier& tier_;
  const sdk::Scheme& scheme_;
  sdk::QuantizeRule rule_ = sdk::QuantizeRule::of(scheme_);
  bool gguf_ = scheme_.format != TENON_FORMAT_SCALED;
  int bits_ = sdk::type_info(rule_.value_type).bits;
  int64_t scale_bytes_ = sdk::type_bytes(rule_.scale_type);
  float top_ = sdk::largest_value(rule_.value_type);
  float largest_scale_ = sdk::largest_value(rule_.scale_type);
};

class Quantize : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    const View& source = frame[node().inputs[0]];
    const sdk::QuantizedParts<std::byte> target = frame[node().outputs[0]].memory();
    float tensor_scale = 1;
    if (scheme_.tensor_scale_type != TENON_TYPE_NONE) {
      sdk::write_tensor_scale(scheme_, peak(frame, source), target.tensor_scale);
      tensor_scale = sdk::load_element(scheme_.tensor_scale_type, target.tensor_scale).real();
    }
    const int64_t length = source.size(-1);
    const int64_t blocks = sdk::divide_up(length, scheme_.block);
    frame.for_rows(source.rows() * blocks, scheme_.block, [&](Range range, int thread) {
      float* values = frame.at(block_, thread);
      for (int64_t block = range.first; block < range.end(); ++block) {
        const Range row{block / blocks * length, length};
        const Range elements = row.piece(block % blocks, scheme_.block);
        writer_.write(static_cast<const float*>(source.borrow(elements, values)), elements.count,
                      tensor_scale, target, block);
      }
    });
  }

 private:
  /// The peak of a set is the peak of its parts' peaks, in any order.
  float peak(const Frame& frame, const View& source) const {
    const auto merge = [](float a, float b) { return sdk::peak_of(std::array{a, b}); };
    for (int thread = 0; thread < frame.pool.threads(); ++thread) {
      *frame.at(peaks_, thread) = 0;
    }
    frame.for_ranges(source.geometry().count(), kTaskElements, [&](Range elements, int thread) {
      float& found = *frame.at(peaks_, thread);
      float values[kTile];
      for_pieces(elements, kTile, [&](Range tile) {
        source.read(tile, values);
        found = merge(found, frame.tier.rows.peak(values, tile.count));
      });
    });
    float overall = 0;
    for (int thread = 0; thread < frame.pool.threads(); ++thread) {
      overall = merge(overall, *frame.at(peaks_, thread));
    }
    return overall;
  }

  const sdk::Scheme& scheme_ = *value(node().outputs[0]).scheme;
  BlockWriter writer_{machine.tier, scheme_};
  Scratch<float> block_ =
      reserve_for_each_thread<float>(std::min(scheme_.block, largest(node().inputs[0], -1)));
  Scratch<float> peaks_ = reserve_for_each_thread<float>(1);
};

}  // namespace

OperationPointer make_quantize(const Setup& setup) { return std::make_shared<Quantize>(setup); }

}  // namespace tenon::cpu
