// The symbols of a graph. Products, sums and quotients of symbols are symbols too, so any size or
// stride is a number times one symbol.
#pragma once

#include <boost/container/small_vector.hpp>

#include "tenon/sdk/request.hpp"

namespace tenon::core {

using sdk::Dim;
/// Usual ranks need no allocation, which keeps a large graph together in memory.
using Dims = boost::container::small_vector<Dim, 4>;

/// Rejects a product that leaves 64 bits, or that no memory could hold.
int64_t checked_product(int64_t a, int64_t b);

class Symbols {
 public:
  Dim declare(std::string name, int64_t minimum, int64_t maximum);

  /// A symbol of 32 bits that is the size of nothing.
  int64_t add_scalar();

  Dim multiply(Dim a, Dim b);
  Dim product(std::span<const Dim> dims);
  /// Nothing unless the division is exact for all values.
  std::optional<Dim> divide(Dim a, Dim b);
  /// The result must not be negative in any run.
  Dim sum(const Dims& dims);
  Dim add(Dim a, Dim b) { return sum({a, b}); }
  Dim floor_divide(Dim a, int64_t divisor);
  /// As tenon_graph_size.
  Dim apply(std::string_view op, Dim a, Dim b);
  /// Fails with this cause: at once if no run has a <= b, and else in each run that does not.
  void require_at_most(Dim a, Dim b, const std::string& cause);

  size_t count() const { return entries_.size(); }
  /// Forgets those that were derived since there were so many.
  void keep_first(size_t count) { entries_.resize(count); }
  /// The numbers of the symbols that were declared, in that order.
  const std::vector<int64_t>& declared() const { return declared_; }
  const std::string& name(int64_t symbol) const { return entries_[symbol].name; }
  sdk::Symbol range(int64_t symbol) const;
  int64_t largest(Dim dim) const;
  /// Whether it can have more than one value.
  bool varies(Dim dim) const;
  /// The symbols that it is a multiple of, of which none is a product.
  std::vector<int64_t> factors_of(Dim dim) const;
  /// The symbols that a sum or a quotient is made of. Any other symbol has none.
  std::vector<int64_t> terms_of(int64_t symbol) const;

  /// Narrows a declared symbol.
  void restrict(int64_t symbol, sdk::Symbol range);
  /// Takes out the symbols that can have only one value.
  Dim simplify(Dim dim);
  /// Works out the derived symbols from the declared ones' values. Fails if one is negative.
  void complete(std::span<int64_t> values) const;

  /// "[tokens, 2 * heads, 64]"
  std::string describe(std::span<const Dim> dims) const;

 private:
  /// The floor of (the sum of each symbol times its factor, plus a constant) / divisor. Equal
  /// sizes mostly get equal sums, as each is kept in its lowest terms.
  struct Sum {
    std::map<int64_t, int64_t> terms{};
    int64_t constant = 0;
    int64_t divisor = 1;

    void add(const Sum& other, int64_t times);
    bool operator==(const Sum&) const = default;
  };

  struct Entry {
    std::string name;
    sdk::Symbol range;             // unless it is a product
    std::vector<int64_t> factors;  // ascending; only itself unless it is a product
    std::optional<Sum> sum{};
    std::string cause{};  // of the failure if the sum is negative
  };

  Dim intern(int64_t factor, std::vector<int64_t> factors);
  Dim intern(Sum sum);
  Sum expanded(Dim dim) const;
  /// Either bound may be negative.
  std::pair<int64_t, int64_t> bounds_of(const Sum& sum) const;
  void update_range(Entry& entry, const Sum& sum) const;
  std::string name_of(const Sum& sum) const;

  std::vector<Entry> entries_;
  std::vector<int64_t> declared_;
};

}  // namespace tenon::core
