// Requests and candidates as values. abi/request.h says what each member means.
#pragma once

#include <algorithm>
#include <map>
#include <memory>

#include "tenon/abi/request.h"
#include "tenon/sdk/scheme.hpp"

namespace tenon::sdk {

/// The values of a request's symbols at one launch.
using SymbolValues = std::span<const int64_t>;

constexpr int32_t kNone = -1;

struct Dim {
  int64_t factor = 0;
  int64_t symbol = kNone;

  Dim() = default;
  Dim(int64_t constant) : factor(constant) {}  // NOLINT(google-explicit-constructor)
  Dim(int64_t times, int64_t symbol_number) : factor(times), symbol(symbol_number) {}

  bool constant() const { return symbol == kNone; }
  int64_t at(SymbolValues values) const { return constant() ? factor : factor * values[symbol]; }
  bool operator==(const Dim&) const = default;
};

struct Symbol {
  int64_t minimum = 1;
  int64_t maximum = 1;
  int64_t divisor = 1;

  bool operator==(const Symbol&) const = default;
};

/// A value's shape and strides at one launch.
struct Geometry {
  int rank = 0;
  std::array<int64_t, TENON_MAX_RANK> shape{};
  std::array<int64_t, TENON_MAX_RANK> strides{};

  /// The number of elements in the first `axes` axes.
  int64_t count(int axes) const;
  int64_t count() const { return count(rank); }
  /// The offset of element number `index` of the first `axes` axes, counted row by row.
  int64_t offset(int64_t index, int axes) const;
  /// The least and the greatest offset of any element, of which there is at least one.
  std::pair<int64_t, int64_t> span() const;
};

struct Value {
  TenonType type = TENON_TYPE_F32;
  TenonRole role = TENON_ROLE_ACTIVATION;
  std::vector<Dim> shape{};
  std::vector<Dim> strides{};
  std::optional<Scheme> scheme{};
  uint64_t layout = 0;
  uint32_t alignment = 256;
  int32_t alias = kNone;

  /// Row-major, with quantized rows padded to whole blocks. At most one size after the first may be
  /// symbolic.
  static Value dense(TenonType type, std::vector<Dim> shape, std::optional<Scheme> scheme = {});
  static Value from_abi(const TenonValue* value);

  int rank() const { return static_cast<int>(shape.size()); }
  /// A negative axis counts from the end.
  Dim size(int axis) const { return shape[axis < 0 ? axis + rank() : axis]; }
  Dim stride(int axis) const { return strides[axis < 0 ? axis + rank() : axis]; }
  bool internal() const { return role == TENON_ROLE_INTERNAL; }
  Geometry at(SymbolValues values) const;
  /// Where the data of a value that is not packed, or else its blocks' `scales`, start and end at
  /// one launch. Both count bytes from those of element 0.
  std::pair<int64_t, int64_t> byte_range(SymbolValues values, bool scales) const;
  bool operator==(const Value&) const = default;
};

struct Attribute {
  int64_t integer = 0;
  double real = 0;

  bool operator==(const Attribute&) const = default;
};

struct NativeSource {
  std::string language;
  std::string header;
  std::string body;

  bool operator==(const NativeSource&) const = default;
};

struct Node {
  TenonOp op = 0;
  std::vector<int32_t> inputs{};
  std::vector<int32_t> outputs{};
  std::map<TenonAttributeKey, Attribute> attributes{};
  Expression expression{};
  std::shared_ptr<const NativeSource> source{};

  /// kNone for an optional input that is absent.
  int32_t input(size_t number) const { return number < inputs.size() ? inputs[number] : kNone; }
  /// Zeros for an attribute that is absent.
  Attribute attribute(TenonAttributeKey key) const {
    const auto found = attributes.find(key);
    return found == attributes.end() ? Attribute{} : found->second;
  }
  int64_t integer(TenonAttributeKey key) const { return attribute(key).integer; }
  double real(TenonAttributeKey key) const { return attribute(key).real; }
  bool operator==(const Node& other) const;
};

struct Request {
  TenonPrecision precision = TENON_PRECISION_MIXED;
  std::vector<Symbol> symbols{};
  std::vector<Value> values{};
  std::vector<Node> nodes{};

  /// Copies and validates: what comes back obeys every rule of abi/request.h.
  static Request from_abi(const TenonRequest* request);

  size_t operand_count() const {
    return std::ranges::find_if(values, &Value::internal) - values.begin();
  }
  bool writes(int32_t value) const {
    return std::ranges::any_of(
        nodes, [&](const Node& node) { return std::ranges::count(node.outputs, value) > 0; });
  }
  /// Whether a value or an instruction has this type.
  bool uses(TenonType type) const;
  /// The bounds of a size over the symbols' ranges.
  int64_t smallest(Dim dim) const { return -largest({-dim.factor, dim.symbol}); }
  int64_t largest(Dim dim) const;
  /// A number that always divides `dim`; 0 if it is always 0.
  int64_t divisor(Dim dim) const {
    return std::abs(dim.factor) * (dim.constant() ? 1 : symbols[dim.symbol].divisor);
  }
  /// A power of two, at most 256, that divides the byte address of each row of a plain value.
  int64_t row_alignment(const Value& value) const;
  bool operator==(const Request&) const = default;
};

std::string_view op_name(TenonOp op);
/// Whether the op's second output is a state, which it reads and then updates.
constexpr bool is_recurrence(TenonOp op) {
  return op == TENON_OP_CAUSAL_CONVOLUTION || op == TENON_OP_LINEAR_ATTENTION;
}
/// The first minor version of the ABI that has the op and all the attributes of this node.
uint32_t first_abi_minor(const Node& node);
/// Declines what this SDK does not know, and rejects what breaks a rule.
void validate(const Request& request);
/// Readable, and different for any two requests that differ: it serves as a key.
std::string to_string(const Request& request);

struct Axis {
  std::string name;
  std::vector<int64_t> values;
  int64_t default_value = 0;
};

/// A value for each axis of a candidate.
using Schedule = std::vector<int64_t>;

struct Candidate {
  std::string id;
  std::vector<Axis> axes{};
  uint64_t features = 0;

  static Candidate from_abi(const TenonCandidate* candidate);
  Schedule default_schedule() const;
};

/// A request in the ABI's form, with the arrays that it points to: for hosts and tests.
class AbiRequest {
 public:
  /// In the terms that a plugin of that minor version knows.
  explicit AbiRequest(const Request& request, uint32_t abi_minor = TENON_ABI_MINOR);
  AbiRequest(const AbiRequest&) = delete;
  AbiRequest& operator=(const AbiRequest&) = delete;

  const TenonRequest* get() const { return &request_; }

 private:
  template <class Element>
  const Element* keep(std::vector<Element> elements);
  const TenonExpression* convert(const Expression& expression);
  const TenonScheme* convert(const Scheme& scheme);
  const TenonDim* convert(const std::vector<Dim>& dims);
  TenonValue convert(const Value& value);
  TenonNode convert(const Node& node);

  std::vector<std::shared_ptr<void>> arrays_;
  TenonRequest request_{};
};

}  // namespace tenon::sdk
