// GATHER, SCATTER and DEQUANTIZE: copies from one view to another.
#include "ops/operation.hpp"

namespace tenon::cpu {
namespace {

/// Decoding costs several times what copying does.
constexpr int64_t kDecodeTaskElements = kTaskElements / 8;

/// Copies `elements` of `source` to `target` from element `first` on; zeros if `source` is null.
void copy_elements(const View* source, Range elements, const View& target, int64_t first) {
  alignas(64) std::byte buffer[kTile * 8];
  std::fill_n(buffer, source == nullptr ? sizeof(buffer) : 0, std::byte{0});
  for_pieces(elements, kTile, [&](Range tile) {
    target.write({first + tile.first - elements.first, tile.count},
                 source != nullptr ? source->borrow(tile, buffer) : buffer);
  });
}

class Indexing : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    const View& input = frame[node().inputs[0]];
    const View& output = frame[node().outputs[0]];
    const bool same_type = input.type() == output.type() && input.plain();
    const View source = same_type ? input.as_bits() : input;
    const View target = same_type ? output.as_bits() : output;
    const View& indices = frame[node().inputs[1]];
    const bool gather = node().op == TENON_OP_GATHER;
    const int64_t table_rows = (gather ? source : target).size(0);
    const int64_t count = (gather ? target : source).geometry().count();
    const int64_t length = count == 0 ? 0 : count / indices.size(0);
    const int64_t task = source.plain() ? kTaskElements : kDecodeTaskElements;
    frame.for_ranges(count, task, [&](Range elements, int) {
      for (int64_t first = elements.first; first < elements.end();) {
        const int64_t column = first % length;
        const int64_t run = std::min(length - column, elements.end() - first);
        const int64_t index = indices.index(first / length);
        const bool inside = index >= 0 && index < table_rows;
        const int64_t place = inside ? index * length + column : 0;
        if (gather) {
          copy_elements(inside ? &source : nullptr, {place, run}, target, first);
        } else if (inside) {
          copy_elements(&source, {first, run}, target, place);
        }
        first += run;
      }
    });
  }
};

class Dequantize : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    const View& source = frame[node().inputs[0]];
    frame.for_ranges(source.geometry().count(), kDecodeTaskElements, [&](Range elements, int) {
      copy_elements(&source, elements, frame[node().outputs[0]], elements.first);
    });
  }
};

}  // namespace

OperationPointer make_indexing(const Setup& setup) { return std::make_shared<Indexing>(setup); }

OperationPointer make_dequantize(const Setup& setup) { return std::make_shared<Dequantize>(setup); }

}  // namespace tenon::cpu
