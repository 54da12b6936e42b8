// Reads and writes any operand by element number, counted row by row: the one place that knows
// about strides, element types, schemes and packing.
#pragma once

#include "ops/panel_layout.hpp"
#include "ops/program.hpp"

namespace tenon::cpu {

/// Scattered rows are walked in squares of this side, so that they share each cache line.
constexpr int64_t kSquare = 64;

/// Decodes any quantization scheme, by running its decoder over a tile of values.
class Decoder {
 public:
  Decoder(const Tier& tier, const sdk::Scheme& scheme)
      : tier_(tier), scheme_(scheme), program_(tier, scheme.decoder) {}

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

/// How a value is stored, as far as its request tells.
struct Storage {
  /// Declines a layout that is not this plugin's.
  Storage(const Tier& kernels, const sdk::Value& described);

  const Tier& tier;
  const sdk::Value& value;
  int64_t element_bytes;
  int64_t lane_bytes;
  std::optional<Decoder> decoder;
  std::optional<PanelLayout> layout;
};

class View {
 public:
  View(const Storage& storage, sdk::QuantizedParts<std::byte> memory)
      : storage_(&storage), memory_(memory), type_(storage.value.type) {}

  void resize(sdk::SymbolValues symbols);
  /// The same elements as integers of their size, which no read or write alters.
  View as_bits() const;

  const Storage& storage() const { return *storage_; }
  TenonType type() const { return type_; }
  const sdk::Geometry& geometry() const { return geometry_; }
  /// A negative axis counts from the end.
  int64_t size(int axis) const { return geometry_.shape[axis < 0 ? axis + geometry_.rank : axis]; }
  int64_t stride(int axis) const {
    return geometry_.strides[axis < 0 ? axis + geometry_.rank : axis];
  }
  /// The product of all sizes but the last.
  int64_t rows() const { return geometry_.count(geometry_.rank - 1); }

  /// Whether neighbours in a row lie in different cache lines, as in a transposed matrix.
  bool scattered() const {
    constexpr int64_t kCacheLine = 64;
    return geometry_.rank > 1 && !storage_->value.internal() && size(-1) > kSquare &&
           std::abs(stride(-1)) * storage_->element_bytes >= kCacheLine;
  }

  bool plain() const { return !storage_->decoder && !storage_->layout; }

  sdk::QuantizedParts<std::byte> memory() const { return memory_; }
  sdk::QuantizedParts<const std::byte> source() const {
    return {memory_.data, memory_.scales, memory_.tensor_scale};
  }
  /// The element at an offset of a plain view.
  std::byte* element(int64_t offset) const {
    return memory_.data + offset * storage_->element_bytes;
  }

  /// `target` takes values of the compute type.
  void read(Range elements, void* target) const;
  /// The elements' own memory if that is a whole number of panels of the compute type, or null.
  std::byte* lanes(Range elements) const;
  /// As `read`, but it returns `lanes` if there are any.
  const void* borrow(Range elements, void* buffer) const;
  /// Reads along one axis of a view that is not packed.
  void read_run(int64_t offset, int64_t stride, int64_t count, void* target) const;
  /// An element of a view of rank 1 and an index type.
  int64_t index(int64_t number) const {
    return sdk::load_element(type_, element(number * geometry_.strides[0])).bits;
  }
  /// The number of elements after which they repeat, as those of a bias do; or else 0.
  int64_t period() const {
    return merged_.strides[0] != 0 || merged_.rank > 2 ? 0
           : merged_.rank == 2                         ? merged_.shape[1]
                                                       : 1;
  }
  /// Whether the elements lie in memory, in order and without gaps.
  bool dense() const {
    return memory_.data != nullptr && plain() && merged_.rank == 1 && merged_.strides[0] == 1;
  }
  /// Starts to bring elements into the cache, if the view is dense.
  void prefetch(Range elements) const {
    if (dense()) {
      for (const std::byte* line = element(elements.first); line < element(elements.end());
           line += 64) {
        __builtin_prefetch(line);
      }
    }
  }
  /// Does nothing for an internal value.
  void write(Range elements, const void* source) const;

 private:
  template <class Visit>
  void for_runs(Range elements, Visit visit) const;
  void read_packed(const PanelLayout& layout, Range elements, float* target) const;

  const Storage* storage_;
  sdk::QuantizedParts<std::byte> memory_;
  TenonType type_;
  sdk::Geometry geometry_;
  sdk::Geometry merged_;  // the same elements, on as few axes as can be, and at least one
};

}  // namespace tenon::cpu
