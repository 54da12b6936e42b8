#include "graph/symbols.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace tenon::core {

int64_t checked_product(int64_t a, int64_t b) {
  constexpr int64_t kLimit = int64_t{1} << 56;
  int64_t product = 0;
  require(!__builtin_mul_overflow(a, b, &product) && product <= kLimit && product >= -kLimit,
          "a tensor of ", a, " times ", b, " is too large");
  return product;
}

Dim Symbols::declare(std::string name, int64_t minimum, int64_t maximum) {
  require(minimum >= 0 && minimum <= maximum, "the symbol ", name, " cannot run from ", minimum,
          " to ", maximum);
  require(std::ranges::count(entries_, name, &Entry::name) == 0, "there is a symbol ", name,
          " already");
  const int64_t number = declared_.emplace_back(std::ssize(entries_));
  entries_.push_back({std::move(name), {minimum, maximum}, {number}});
  return {1, number};
}

int64_t Symbols::add_scalar() {
  const int64_t number = std::ssize(entries_);
  entries_.push_back({"", {0, UINT32_MAX}, {number}});
  return number;
}

std::vector<int64_t> Symbols::factors_of(Dim dim) const {
  return dim.constant() ? std::vector<int64_t>() : entries_[dim.symbol].factors;
}

Dim Symbols::intern(int64_t factor, std::vector<int64_t> factors) {
  if (factors.empty() || factor == 0) {
    return factor;
  }
  std::ranges::sort(factors);
  const auto number = std::ranges::find(entries_, factors, &Entry::factors) - entries_.begin();
  if (number == std::ssize(entries_)) {
    std::string joined;
    for (const int64_t each : factors) {
      joined += text(joined.empty() ? "" : " * ", name(each));
    }
    entries_.push_back({joined, {}, std::move(factors)});
  }
  return {factor, number};
}

Dim Symbols::multiply(Dim a, Dim b) {
  std::vector<int64_t> factors = factors_of(a);
  std::ranges::copy(factors_of(b), std::back_inserter(factors));
  checked_product(largest(a), largest(b));
  return intern(checked_product(a.factor, b.factor), std::move(factors));
}

Dim Symbols::product(std::span<const Dim> dims) {
  Dim all = 1;
  for (const Dim dim : dims) {
    all = multiply(all, dim);
  }
  return all;
}

std::optional<Dim> Symbols::divide(Dim a, Dim b) {
  const std::vector<int64_t> above = factors_of(a);
  const std::vector<int64_t> below = factors_of(b);
  if (b.factor == 0 || a.factor % b.factor != 0 ||
      (a.factor != 0 && !std::ranges::includes(above, below))) {
    return std::nullopt;
  }
  std::vector<int64_t> left;
  std::ranges::set_difference(above, below, std::back_inserter(left));
  return intern(a.factor / b.factor, std::move(left));
}

sdk::Symbol Symbols::range(int64_t symbol) const {
  sdk::Symbol whole;
  for (const int64_t each : entries_[symbol].factors) {
    whole.minimum = checked_product(whole.minimum, entries_[each].range.minimum);
    whole.maximum = checked_product(whole.maximum, entries_[each].range.maximum);
  }
  return whole;
}

int64_t Symbols::largest(Dim dim) const {
  return dim.constant() ? dim.factor : checked_product(dim.factor, range(dim.symbol).maximum);
}

bool Symbols::varies(Dim dim) const {
  return !dim.constant() && range(dim.symbol).minimum != range(dim.symbol).maximum;
}

Dim Symbols::simplify(Dim dim) {
  std::vector<int64_t> open;
  for (const int64_t each : factors_of(dim)) {
    if (const sdk::Symbol& bounds = entries_[each].range; bounds.minimum == bounds.maximum) {
      dim.factor *= bounds.minimum;
    } else {
      open.push_back(each);
    }
  }
  return intern(dim.factor, std::move(open));
}

void Symbols::complete(std::span<int64_t> values) const {
  for (size_t i = 0; i < entries_.size(); ++i) {
    int64_t value = 1;
    for (const int64_t each : entries_[i].factors) {
      value *= entries_[i].sum ? 1 : values[each];
    }
    if (const std::optional<Sum>& sum = entries_[i].sum) {
      value = sum->constant;
      for (const auto& [symbol, factor] : sum->terms) {
        value += factor * values[symbol];
      }
      if (value < 0) {
        const std::string& cause = entries_[i].cause;
        fail(TENON_INVALID_ARGUMENT, cause, cause.empty() ? "" : ": ", "with these inputs ",
             entries_[i].name, " is ", value, ", and must not be negative");
      }
      value /= sum->divisor;
    }
    values[i] = value;
  }
}

std::string Symbols::describe(std::span<const Dim> dims) const {
  std::string joined;
  for (const Dim dim : dims) {
    joined += joined.empty() ? "" : ", ";
    joined += dim.constant()    ? text(dim.factor)
              : dim.factor == 1 ? name(dim.symbol)
                                : text(dim.factor, " * ", name(dim.symbol));
  }
  return text("[", joined, "]");
}

}  // namespace tenon::core
