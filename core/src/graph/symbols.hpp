// The symbols of a graph. A product of symbols is a symbol too, so any size or stride of a dense
// tensor is a number times one symbol.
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

  size_t count() const { return entries_.size(); }
  /// The numbers of the symbols that were declared, in that order.
  const std::vector<int64_t>& declared() const { return declared_; }
  const std::string& name(int64_t symbol) const { return entries_[symbol].name; }
  sdk::Symbol range(int64_t symbol) const;
  int64_t largest(Dim dim) const;
  /// Whether it can have more than one value.
  bool varies(Dim dim) const;
  /// The declared symbols, or the scalar, that it is a multiple of.
  std::vector<int64_t> factors_of(Dim dim) const;

  /// Narrows a declared symbol.
  void restrict(int64_t symbol, sdk::Symbol range) { entries_[symbol].range = range; }
  /// Takes out the symbols that can have only one value.
  Dim simplify(Dim dim);
  /// Works out the products from the declared symbols' values.
  void complete(std::span<int64_t> values) const;

  /// "[tokens, 2 * heads, 64]"
  std::string describe(std::span<const Dim> dims) const;

 private:
  struct Entry {
    std::string name;
    sdk::Symbol range;
    std::vector<int64_t> factors;  // declared symbols, ascending
  };

  Dim intern(int64_t factor, std::vector<int64_t> factors);

  std::vector<Entry> entries_;
  std::vector<int64_t> declared_;
};

}  // namespace tenon::core
