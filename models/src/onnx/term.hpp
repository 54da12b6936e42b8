// Terms: the values of an ONNX graph. An op on terms that are small and known is worked out on the
// host, and any other is added to the graph. So each op is lowered once, for shapes and for data.
#pragma once

#include <algorithm>
#include <functional>
#include <utility>

#include "error.hpp"
#include "onnx/numbers.hpp"
#include "onnx/stored.hpp"

namespace tenon::models::onnx {

/// The most elements of a term that the host knows.
constexpr int64_t kMostKnown = 1024;

using Axes = std::vector<int>;
class Term;
using Terms = std::vector<Term>;

/// Indices that only a run can tell to be in range.
struct IndexCheck {
  std::string node;
  Dim size;
  /// The run's one i64 about them: see index_checks.hpp.
  Value finding;
};

class Builder {
 public:
  Term term(const Value& value);
  Term stored(std::shared_ptr<const Stored> tensor);
  Term known(TenonType type, const Dims& shape, Numbers numbers);
  Term scalar(TenonType type, long double value);
  /// An i64 with no axes.
  Term size(Dim count);
  /// An i64 of 0, 1, 2 and so on, with `behind` more axes of size 1.
  Term iota(Dim count, int behind = 0);
  /// Before a table is made whose size only follows from shapes: fails if no run could hold it.
  void spend(uint64_t bytes);

  uint64_t budget = UINT64_MAX;
  Graph graph;
  Sizes sizes{graph};
  int states = 0;
  /// i32[2], which differs from run to run. It is an input of the graph if a random op needs it.
  Value noise;
  int draws = 0;  // from that
  /// The node that is being lowered, as an error names it.
  std::string node;
  std::vector<IndexCheck> checks;
  /// Whether the file has a product with quantized weights whose other operand must stay f32.
  bool exact = false;
  /// Whether products take 16-bit floats as such, which a GPU's matrix instructions need.
  bool half_products = false;
};

/// One that is made without arguments is an optional input left out.
///
/// What is computed from 16-bit floats keeps their `type`, but its value is f32. So it neither
/// overflows nor is rounded before it reaches a Cast, the end of its stage or `as_factor`.
/// The value of a u16, a u32 or a u64 is signed: see unsigned.hpp.
class Term {
 public:
  explicit operator bool() const { return builder != nullptr; }
  int rank() const { return static_cast<int>(shape.size()); }
  /// Rejects an axis that it lacks. A negative one counts from the end.
  Dim size(int64_t axis) const;
  /// The sizes from axis `first` up to `last`.
  Dims sizes(int first, int last) const { return {shape.begin() + first, shape.begin() + last}; }
  Dim count() const { return builder->sizes.product(shape); }
  /// Its one element, if the host knows that.
  std::optional<long double> number() const;
  /// It is added to the graph when it is first needed.
  const Value& value() const;
  /// A term of this one's type.
  Term with(const Value& other) const;

  Builder* builder = nullptr;
  TenonType type = TENON_TYPE_NONE;
  Dims shape{};
  std::shared_ptr<const Numbers> known{};
  std::shared_ptr<const Stored> stored{};
  /// Its axes as they lie in memory, from the outermost; empty if they lie in order.
  Axes order{};
  /// The core fuses a softmax or a norm with the product that reads it, unless a cast comes
  /// between.
  enum class Origin { Other, Softmax, Norm } origin = Origin::Other;
  /// The same elements in the same order, before a reshape that had to copy them. Exporters often
  /// undo such a reshape, and the copy is then not needed.
  std::shared_ptr<const Term> unmerged{};
  /// What a DequantizeLinear made it of: the codes, the scale and any zero point. The last two
  /// broadcast against the first.
  std::shared_ptr<const Terms> coded{};
  std::shared_ptr<Value> made = std::make_shared<Value>();
};

/// Rejects one that is out of range, and counts a negative one from the end.
int axis_within(int64_t axis, int rank);
Dims joined(Dims a, const Dims& b);

// Rearranging.
/// With each of its last axes that is as long as that of `shape` in this run, or has one element,
/// stated so. A graph knows sizes to be equal only if they are the same symbol.
Term fitted(const Term& x, const Dims& shape);
Term reshape(const Term& x, const Dims& shape);
Term broadcast(const Term& x, const Dims& shape);
Term permute(const Term& x, const Axes& axes);
Term moved(const Term& x, int from, int to);
/// With axes of size 1 in front, up to this rank.
Term raised(const Term& x, int rank);
Term unsqueezed(const Term& x, int axis);
Term squeezed(const Term& x, int axis);
/// Two axes: those before `axis`, and the others.
Term flattened(const Term& x, int axis);
Term slice(const Term& x, int axis, Dim start, Dim count, int64_t step = 1);
Term concat(Terms parts, int axis);
/// The axes that undo a permutation.
Axes inverse(const Axes& axes);
/// An index out of range gives zeros.
Term gather(const Term& table, const Term& indices, int axis = 0);

// Computing. Operands have one type, and broadcast.
Term map(const char* op, const Terms& operands);
/// To a 16-bit float, it does not round.
Term cast(const Term& x, TenonType type);
/// A cast whose value has the very type.
Term rounded(const Term& x, TenonType type);
/// As f64 if it is that, and else as f32.
Term as_real(const Term& x);
/// A 16-bit float as f32, and any other term as it is.
Term widened(const Term& x);
/// As an operand of a product: see Builder::half_products.
Term as_factor(const Term& x);
/// The same, and from now on all readers of the term get that, so that it is stored only once.
Term as_shared_factor(const Term& x);
/// The axis stays, with one element. Narrow integers give i32.
Term reduce(const char* op, const Term& x, int axis);
/// As NumPy's, for floats and integers.
Term matmul(const Term& a, const Term& b);

#define TENON_TERM_BINARY(function, op)                                          \
  inline Term function(const Term& a, const Term& b) { return map(op, {a, b}); } \
  inline Term function(const Term& a, long double b) {                           \
    return function(a, a.builder->scalar(a.type, b));                            \
  }                                                                              \
  inline Term function(long double a, const Term& b) {                           \
    return function(b.builder->scalar(b.type, a), b);                            \
  }
TENON_TERM_BINARY(operator+, "add")
TENON_TERM_BINARY(operator-, "subtract")
TENON_TERM_BINARY(operator*, "multiply")
TENON_TERM_BINARY(operator/, "divide")
TENON_TERM_BINARY(operator%, "remainder")
TENON_TERM_BINARY(operator&, "and")
TENON_TERM_BINARY(operator|, "or")
TENON_TERM_BINARY(operator<, "less")
TENON_TERM_BINARY(operator<=, "less_equal")
TENON_TERM_BINARY(equal, "equal")
TENON_TERM_BINARY(not_equal, "not_equal")
TENON_TERM_BINARY(minimum, "minimum")
TENON_TERM_BINARY(maximum, "maximum")
#undef TENON_TERM_BINARY

inline Term operator-(const Term& x) { return map("negate", {x}); }
inline Term operator~(const Term& x) { return map("not", {x}); }
inline Term abs(const Term& x) { return map("abs", {x}); }
inline Term exp(const Term& x) { return map("exp", {x}); }
inline Term log(const Term& x) { return map("log", {x}); }
inline Term sqrt(const Term& x) { return map("sqrt", {x}); }
inline Term select(const Term& condition, const Term& a, const Term& b) {
  return map("select", {condition, a, b});
}
inline Term select(const Term& condition, const Term& a, long double b) {
  return select(condition, a, a.builder->scalar(a.type, b));
}

}  // namespace tenon::models::onnx
