// Sums and quotients of symbols.
#include <numeric>

#include "graph/symbols.hpp"
#include "support/error.hpp"

namespace tenon::core {
namespace {

int64_t floor_of(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

}  // namespace

void Symbols::Sum::add(const Sum& other, int64_t times) {
  constant += checked_product(other.constant, times);
  for (const auto& [symbol, factor] : other.terms) {
    terms[symbol] += checked_product(factor, times);
  }
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
}

Symbols::Sum Symbols::expanded(Dim dim) const {
  Sum result;
  if (dim.constant()) {
    result.add({.constant = 1}, dim.factor);
  } else if (const std::optional<Sum>& sum = entries_[dim.symbol].sum; sum && sum->divisor == 1) {
    result.add(*sum, dim.factor);
  } else {
    result.add({.terms = {{dim.symbol, 1}}}, dim.factor);
  }
  return result;
}

std::pair<int64_t, int64_t> Symbols::bounds_of(const Sum& sum) const {
  int64_t least = sum.constant;
  int64_t most = sum.constant;
  for (const auto& [symbol, factor] : sum.terms) {
    const sdk::Symbol ends = range(symbol);
    least += checked_product(factor, factor > 0 ? ends.minimum : ends.maximum);
    most += checked_product(factor, factor > 0 ? ends.maximum : ends.minimum);
  }
  return {floor_of(least, sum.divisor), floor_of(most, sum.divisor)};
}

void Symbols::update_range(Entry& entry, const Sum& sum) const {
  const auto [least, most] = bounds_of(sum);
  entry.range = {std::max<int64_t>(least, 0), std::max<int64_t>(most, 0)};
}

std::string Symbols::name_of(const Sum& sum) const {
  std::string joined;
  const auto append = [&](int64_t factor, const std::string& symbol) {
    joined += joined.empty() ? (factor < 0 ? "-" : "") : (factor < 0 ? " - " : " + ");
    joined += symbol.empty()          ? text(std::abs(factor))
              : std::abs(factor) == 1 ? symbol
                                      : text(std::abs(factor), " * ", symbol);
  };
  for (const auto& [symbol, factor] : sum.terms) {
    append(factor, name(symbol));
  }
  if (sum.constant != 0) {
    append(sum.constant, "");
  }
  const std::string grouped =
      sum.terms.size() > 1 || sum.constant != 0 ? text("(", joined, ")") : joined;
  return sum.divisor == 1 ? grouped : text("(", grouped, " / ", sum.divisor, ")");
}

Dim Symbols::intern(Sum sum) {
  if (sum.terms.empty()) {
    return floor_of(sum.constant, sum.divisor);
  }
  if (sum.terms.size() == 1 && sum.constant == 0 && sum.divisor == 1) {
    return {sum.terms.begin()->second, sum.terms.begin()->first};
  }
  const bool whole = sum.divisor == 1;
  int64_t common = whole ? sum.constant : sum.divisor;
  for (const auto& [symbol, factor] : sum.terms) {
    common = std::gcd(common, factor);
  }
  for (auto& [symbol, factor] : sum.terms) {
    factor /= common;
  }
  sum.constant = floor_of(sum.constant, common);
  sum.divisor /= whole ? 1 : common;
  const auto number =
      std::ranges::find(entries_, std::optional(sum), &Entry::sum) - entries_.begin();
  if (number == std::ssize(entries_)) {
    Entry entry{name_of(sum), {}, {number}, sum};
    update_range(entry, sum);
    entries_.push_back(std::move(entry));
  }
  return {whole ? common : 1, number};
}

Dim Symbols::sum(const Dims& dims) {
  Sum all;
  for (const Dim dim : dims) {
    all.add(expanded(dim), 1);
  }
  return intern(std::move(all));
}

Dim Symbols::floor_divide(Dim a, int64_t divisor) {
  require(divisor > 0, "a size can be divided only by a positive number, or by one of its factors");
  if (a.factor % divisor == 0) {
    return {a.factor / divisor, a.symbol};
  }
  // What divides evenly stands outside the quotient.
  const Sum all = expanded(a);
  Sum whole{.constant = floor_of(all.constant, divisor)};
  for (const auto& [symbol, factor] : all.terms) {
    whole.add({.terms = {{symbol, 1}}}, floor_of(factor, divisor));
  }
  Sum rest = all;
  rest.add(whole, -divisor);
  rest.divisor = divisor;
  if (rest.terms.size() == 1 && rest.terms.begin()->second == 1) {
    if (std::optional<Sum> inner = entries_[rest.terms.begin()->first].sum) {
      inner->constant += checked_product(rest.constant, inner->divisor);
      inner->divisor = checked_product(inner->divisor, divisor);
      rest = std::move(*inner);
    }
  }
  whole.add(expanded(intern(std::move(rest))), 1);
  return intern(std::move(whole));
}

Dim Symbols::apply(std::string_view op, Dim a, Dim b) {
  if (op == "add" || op == "subtract") {
    return add(a, op == "add" ? b : multiply(b, -1));
  }
  if (op == "multiply") {
    return multiply(a, b);
  }
  require(op == "divide", "sizes take add, subtract, multiply and divide, but not \"", op, "\"");
  const std::optional<Dim> exact = b.factor > 0 ? divide(a, b) : std::nullopt;
  return exact ? *exact : floor_divide(a, b.constant() ? b.factor : 0);
}

void Symbols::require_at_most(Dim a, Dim b, const std::string& cause) {
  Sum room = expanded(b);
  room.add(expanded(a), -1);
  const auto [least, most] = bounds_of(room);
  if (least >= 0) {
    return;
  }
  require(most >= 0, cause);
  const Dim checked = intern(std::move(room));
  require(checked.factor > 0, cause);
  entries_[checked.symbol].cause = cause;
}

std::vector<int64_t> Symbols::terms_of(int64_t symbol) const {
  std::vector<int64_t> symbols;
  const Sum sum = entries_[symbol].sum.value_or(Sum{});
  for (const auto& [term, factor] : sum.terms) {
    symbols.push_back(term);
  }
  return symbols;
}

void Symbols::restrict(int64_t symbol, sdk::Symbol range) {
  entries_[symbol].range = range;
  for (Entry& entry : entries_) {
    if (entry.sum) {
      update_range(entry, *entry.sum);
    }
  }
}

}  // namespace tenon::core
