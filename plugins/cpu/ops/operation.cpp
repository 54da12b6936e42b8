#include "ops/operation.hpp"

#include "buffer.hpp"

namespace tenon::cpu {
namespace {

constexpr int64_t kScratchAlignment = 256;
constexpr int64_t kLargestArrayBytes = int64_t{1} << 44;

}  // namespace

Operation::Operation(const Setup& setup) : Setup(setup) {
  storages_.reserve(request.values.size());
  for (const sdk::Value& each : request.values) {
    storages_.emplace_back(machine.tier, each);
    if (each.layout != 0 &&
        (each.layout == PanelLayout::kFiltersId) != (node().op == TENON_OP_CONVOLUTION)) {
      sdk::decline("the layout ", each.layout, " is not one for ", sdk::op_name(node().op));
    }
  }
}

void Operation::decline_aliases() const {
  for (const sdk::Value& each : request.values) {
    if (each.alias != sdk::kNone) {
      sdk::decline(sdk::op_name(node().op), " cannot write over an input");
    }
  }
}

Scratch<std::byte> Operation::reserve(int64_t count, int64_t element_bytes, int copies) {
  if (count > kLargestArrayBytes / element_bytes) {
    sdk::decline("the request needs a workspace of ", count,
                 " elements: lower the maximum of its symbols");
  }
  const Scratch<std::byte> array{static_cast<int64_t>(scratch_bytes),
                                 sdk::round_up(count * element_bytes, kScratchAlignment)};
  scratch_bytes += array.thread_stride * copies;
  return array;
}

std::shared_ptr<sdk::Binding> Operation::bind(std::span<const sdk::Tensor> operands,
                                              const sdk::Region& scratch,
                                              const sdk::Region& /*persistent*/) const {
  std::vector<View> views;
  views.reserve(storages_.size());
  for (size_t i = 0; i < storages_.size(); ++i) {
    const sdk::Tensor tensor = i < operands.size() ? operands[i] : sdk::Tensor{};
    if (const std::optional<PanelLayout>& layout = storages_[i].layout) {
      tensor.data.require_room(layout->bytes());
    }
    views.emplace_back(storages_[i],
                       sdk::QuantizedParts<std::byte>{address(tensor.data), address(tensor.scales),
                                                      address(tensor.tensor_scale)});
  }
  return std::make_shared<Binding>(*this, std::move(views), address(scratch));
}

void Binding::run(sdk::SymbolValues symbols) {
  if (!sized_ || !std::ranges::equal(symbols, symbols_)) {
    std::ranges::copy(symbols, symbols_.begin());
    for (View& view : views_) {
      view.resize(symbols);
    }
    sized_ = true;
  }
  operation_.run(Frame{operation_.machine, symbols, views_, scratch_});
}

}  // namespace tenon::cpu
