#include "onnx/signature.hpp"

#include <bit>
#include <cmath>

#include "onnx/unsigned.hpp"

namespace tenon::models::onnx {
namespace {

/// One plan serves all sizes from 2 to this.
constexpr uint64_t kLeastMaximum = 16;
/// A larger integer is hardly a size.
constexpr int64_t kLargestSymbol = int64_t{1} << 26;

bool is_set(const std::vector<bool>& flags, size_t number) {
  return number < flags.size() && flags[number];
}

bool same_number(long double a, long double b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

}  // namespace

TenonTensor* retyped_view(const TenonTensor* tensor, TenonType type) {
  const TenonTensorInfo& info = *tenon_tensor_info(tensor);
  TenonTensor* view = nullptr;
  check(tenon_tensor_view(tensor, 0, type, info.shape, info.rank, &view));
  return view;
}

/// Files do not always mean it when they give two sizes one name, so sizes of one kind are one
/// symbol only if they are equal.
Dim Signature::symbol_for(Builder& builder, const std::string& kind, const std::string& name,
                          int64_t value, Bounds bounds, LargestSizes& largest) {
  const auto [entry, fresh] = by_kind_.try_emplace({kind, value}, 0);
  if (fresh) {
    const int64_t most = largest[name] = std::max(largest[name], value);
    const int64_t maximum =
        bounds == Bounds::Tight
            ? most
            : static_cast<int64_t>(std::max(std::bit_ceil<uint64_t>(most), kLeastMaximum));
    const bool taken =
        std::ranges::count(by_kind_, kind, [](auto& each) { return each.first.first; }) > 1;
    entry->second =
        builder.sizes.declare(taken ? text(name, " ", symbols_.size()) : name, value, maximum);
    symbols_.push_back({entry->second.symbol, maximum, false});
  }
  return entry->second;
}

Term Signature::add_numbers(Builder& builder, Input& input, Bounds bounds, LargestSizes& largest) {
  const Held& held = input.slot->held;
  const Stored& array = held.on_host();
  input.shape.assign(array.shape.begin(), array.shape.end());
  Numbers& numbers = input.numbers.emplace();
  // What the device has computed may vary, unlike a setting that the caller gives.
  const bool computed = !held.known && input.slot->port == nullptr && !input.slot->is_constant();
  for (int64_t i = 0; i < count_of(array.shape); ++i) {
    const Number given = numbers.emplace_back(array.at(i));
    if (bounds != Bounds::None && is_index(input.type) && given.value != 0 &&
        std::abs(given.value) <= kLargestSymbol && (computed || is_set(held.varying_elements, i))) {
      const Dim size = symbol_for(builder, "", text(input.slot->name, "[", i, "]"),
                                  std::abs(given.whole()), bounds, largest);
      numbers.back() = Number::of(given.value < 0 ? Sizes::negated(size) : size);
    }
  }
  return std::ranges::all_of(numbers, &Number::constant)
             ? builder.stored(held.array)
             : builder.known(input.type, input.shape, numbers);
}

Term Signature::add(Builder& builder, Slot& slot, Bounds bounds, LargestSizes& largest) {
  Input& input = inputs_.emplace_back(&slot, slot.held.type());
  if (slot.held.known || (slot.is_read && count_of(slot.held.shape()) <= kMostKnown)) {
    return add_numbers(builder, input, bounds, largest);
  }
  const Port* port = slot.port;
  for (const int64_t size : slot.held.shape()) {
    const size_t axis = input.shape.size();
    const bool varies = port != nullptr ? port->has_shape && port->shape[axis] < 0
                                        : is_set(slot.held.varying_axes, axis);
    if (bounds == Bounds::None || size == 0 || !varies) {
      input.shape.emplace_back(size);
      continue;
    }
    const std::string name = port == nullptr ? text("axis ", axis, " of ", slot.name)
                             : port->size_names[axis].empty() ? text("axis ", axis)
                                                              : port->size_names[axis];
    input.shape.push_back(
        symbol_for(builder, port != nullptr ? name : "", name, size, bounds, largest));
    std::ranges::find(symbols_, input.shape.back().symbol, &Symbol::number)->is_size = true;
  }
  const Value bits = builder.graph.input(slot.name, signed_twin(input.type), input.shape);
  Term term = builder.term(from_signed_bits(input.type, bits));
  term.type = input.type;
  return term;
}

void Signature::finish(Builder& builder) {
  for (const Symbol& symbol : symbols_) {
    if (!symbol.is_size) {
      builder.graph.input(text("the symbol ", symbol.number), TENON_TYPE_U8,
                          {0, TenonDim{1, symbol.number}});
    }
  }
  guards_ = builder.sizes.guards();
  values_ = builder.sizes.values();
}

bool Signature::takes(Dim due, int64_t size) {
  if (due.symbol < 0) {
    return due.factor == size;
  }
  const int64_t value = due.factor < 0 ? -std::max(size, -INT64_MAX) : size;
  const int64_t earlier = std::exchange(values_[due.symbol], value);
  return value >= 1 && (earlier == 0 || earlier == value);
}

bool Signature::takes(const Input& input) {
  const Held& held = input.slot->held;
  if (!held || held.items || held.type() != input.type ||
      !std::ranges::equal(input.shape, held.shape(),
                          [&](Dim due, int64_t size) { return takes(due, size); })) {
    return false;
  }
  for (int64_t i = 0; input.numbers && i < std::ssize(*input.numbers); ++i) {
    const Number due = (*input.numbers)[i];
    const Number given{held.on_host().at(i)};
    if (!(due.constant() ? same_number(due.value, given.value)
                         : takes(due.size(), given.whole()))) {
      return false;
    }
  }
  return true;
}

bool Signature::fits() {
  std::ranges::fill(values_, 0);
  return std::ranges::all_of(inputs_, [&](const Input& input) { return takes(input); }) &&
         std::ranges::all_of(
             symbols_, [&](const Symbol& each) { return values_[each.number] <= each.maximum; }) &&
         guards_.hold(values_);
}

bool Signature::is_within(const Signature& other) const {
  const auto alike = [](const Input& a, const Input& b) {
    return a.slot == b.slot && same_shape(a.shape, b.shape);
  };
  const auto smaller = [](const Symbol& a, const Symbol& b) { return a.maximum <= b.maximum; };
  return std::ranges::equal(inputs_, other.inputs_, alike) &&
         std::ranges::equal(symbols_, other.symbols_, smaller) &&
         !std::ranges::equal(symbols_, other.symbols_, {}, &Symbol::maximum, &Symbol::maximum);
}

std::span<const TenonTensor* const> Signature::tensors(const Context& context) {
  tensors_.clear();
  made_.clear();
  for (const Input& input : inputs_) {
    if (!input.numbers) {
      tensors_.push_back(input.slot->held.on_device(context));
      if (is_wide_unsigned(input.type)) {
        tensors_.back() =
            made_.emplace_back(retyped_view(tensors_.back(), signed_twin(input.type))).get();
      }
    }
  }
  for (const Symbol& symbol : symbols_) {
    if (!symbol.is_size) {
      tensors_.push_back(
          made_.emplace_back(context, TENON_TYPE_U8, Shape{0, values_[symbol.number]}).get());
    }
  }
  return tensors_;
}

std::vector<int64_t> Signature::declared() const {
  std::vector<int64_t> all;
  std::ranges::transform(symbols_, std::back_inserter(all),
                         [&](const Symbol& each) { return values_[each.number]; });
  return all;
}

}  // namespace tenon::models::onnx
