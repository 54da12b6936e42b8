#include "ops/view.hpp"

#include "ops/strided_copy.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::cpu {
namespace {

sdk::Geometry merge_axes(const sdk::Geometry& geometry) {
  sdk::Geometry merged{.rank = 1, .shape{1}, .strides{1}};
  for (int axis = 0; axis < geometry.rank; ++axis) {
    const int64_t size = geometry.shape[axis];
    if (size == 1) {
      continue;
    }
    const int last = merged.rank - 1;
    if (merged.shape[last] == 1 || merged.strides[last] == size * geometry.strides[axis]) {
      merged.shape[last] *= size;
    } else {
      merged.shape[merged.rank++] = size;
    }
    merged.strides[merged.rank - 1] = geometry.strides[axis];
  }
  return merged;
}

}  // namespace

Storage::Storage(const Tier& kernels, const sdk::Value& described)
    : tier(kernels),
      value(described),
      element_bytes(sdk::type_bytes(value.type)),
      lane_bytes(cpu::lane_bytes(sdk::compute_type(value.type))) {
  if (value.scheme) {
    decoder.emplace(tier, *value.scheme);
  }
  if (value.layout == 0) {
    return;
  }
  if (value.role == TENON_ROLE_CONSTANT) {
    layout = PanelLayout::of_constant(tier, value, value.layout);
  }
  if (!layout) {
    sdk::decline("the layout ", value.layout, " is not one that the plugin chooses for this value");
  }
}

void View::resize(sdk::SymbolValues symbols) {
  geometry_ = storage_->value.at(symbols);
  merged_ = merge_axes(geometry_);
}

View View::as_bits() const {
  View bits = *this;
  if (plain() && sdk::compute_type(type_) == TENON_TYPE_F32 && type_ != TENON_TYPE_F32) {
    bits.type_ = storage_->element_bytes == 1 ? TENON_TYPE_U8 : TENON_TYPE_I16;
  }
  return bits;
}

/// Calls `visit(offset, stride, part)` for each part of the elements that lies along one axis.
template <class Visit>
void View::for_runs(Range elements, Visit visit) const {
  const int last = merged_.rank - 1;
  const int64_t length = merged_.shape[last];
  const int64_t stride = merged_.strides[last];
  if (elements.count == 0) {
    return;
  }
  if (last == 0) {
    visit(elements.first * stride, stride, Range{0, elements.count});
    return;
  }
  int64_t row = elements.first / length;
  int64_t column = elements.first % length;
  for (int64_t done = 0; done < elements.count; ++row, column = 0) {
    const int64_t start = last == 1 ? row * merged_.strides[0] : merged_.offset(row, last);
    const Range part{done, std::min(length - column, elements.count - done)};
    visit(start + column * stride, stride, part);
    done = part.end();
  }
}

void View::read_run(int64_t offset, int64_t stride, int64_t count, void* target) const {
  if (storage_->decoder) {
    storage_->decoder->read_plain(source(), offset, stride, count, static_cast<float*>(target));
    return;
  }
  const auto widen = storage_->tier.elements.widen;
  const int64_t bytes = storage_->element_bytes;
  auto* lanes = static_cast<std::byte*>(target);
  if (stride == 1) {
    widen(type_, element(offset), count, target);
  } else if (stride == 0 && storage_->lane_bytes == 4 && count > 0) {
    uint32_t lane = 0;
    widen(type_, element(offset), 1, &lane);
    std::fill_n(static_cast<uint32_t*>(target), count, lane);
  } else if (bytes == storage_->lane_bytes) {
    copy_strided(bytes, element(offset), stride * bytes, count, lanes, bytes);
  } else {
    alignas(64) std::byte adjacent[kTile * 2];
    for_pieces({0, count}, kTile, [&](Range piece) {
      copy_strided(bytes, element(offset + piece.first * stride), stride * bytes, piece.count,
                   adjacent, bytes);
      widen(type_, adjacent, piece.count, lanes + piece.first * storage_->lane_bytes);
    });
  }
}

void View::read_packed(const PanelLayout& layout, Range elements, float* target) const {
  for (int64_t done = 0; done < elements.count;) {
    const int64_t row = (elements.first + done) / layout.depth();
    const int64_t column = (elements.first + done) % layout.depth();
    const Range columns{column, std::min({kTile, layout.depth() - column, elements.count - done})};
    if (storage_->decoder) {
      storage_->decoder->read_packed(layout, memory_.data, row, columns, target + done);
    } else {
      alignas(64) std::byte restored[kTile * sizeof(float)];
      const int64_t step = layout.format().step;
      const int64_t first = column / step;
      layout.restore(memory_.data, row, {first, sdk::divide_up(columns.end(), step) - first},
                     restored);
      storage_->tier.elements.widen(type_, restored + column % step, columns.count, target + done);
    }
    done += columns.count;
  }
}

void View::read(Range elements, void* target) const {
  if (storage_->layout) {
    read_packed(*storage_->layout, elements, static_cast<float*>(target));
    return;
  }
  // Equal rows, such as those of a bias, are read once and then doubled.
  const int64_t first = period() > 1 ? std::min(period(), elements.count) : elements.count;
  auto* lanes = static_cast<std::byte*>(target);
  const int64_t bytes = storage_->lane_bytes;
  for_runs({elements.first, first}, [&](int64_t offset, int64_t stride, Range part) {
    read_run(offset, stride, part.count, lanes + part.first * bytes);
  });
  for (int64_t done = first; done < elements.count; done *= 2) {
    std::memcpy(lanes + done * bytes, lanes, std::min(done, elements.count - done) * bytes);
  }
}

std::byte* View::lanes(Range elements) const {
  const int last = merged_.rank - 1;
  if (memory_.data == nullptr || !plain() || storage_->element_bytes != storage_->lane_bytes ||
      merged_.strides[last] != 1 || elements.count == 0 || elements.count % kPanel != 0) {
    return nullptr;
  }
  if (last == 0) {
    return element(elements.first);
  }
  const int64_t column = elements.first % merged_.shape[last];
  return column + elements.count > merged_.shape[last] ? nullptr
         : period() > 0 ? element(column)
                        : element(merged_.offset(elements.first, merged_.rank));
}

const void* View::borrow(Range elements, void* buffer) const {
  if (const std::byte* own = lanes(elements)) {
    return own;
  }
  read(elements, buffer);
  return buffer;
}

void View::write(Range elements, const void* source) const {
  if (storage_->value.internal()) {
    return;
  }
  const auto narrow = storage_->tier.elements.narrow;
  const int64_t bytes = storage_->element_bytes;
  for_runs(elements, [&](int64_t offset, int64_t stride, Range part) {
    const std::byte* lanes =
        static_cast<const std::byte*>(source) + part.first * storage_->lane_bytes;
    if (stride == 1) {
      narrow(type_, lanes, part.count, element(offset));
      return;
    }
    alignas(64) std::byte adjacent[kTile * 8];
    for_pieces({0, part.count}, kTile, [&](Range piece) {
      narrow(type_, lanes + piece.first * storage_->lane_bytes, piece.count, adjacent);
      copy_strided(bytes, adjacent, bytes, piece.count, element(offset + piece.first * stride),
                   stride * bytes);
    });
  });
}

}  // namespace tenon::cpu
