// A request together with the data to run it on.
#pragma once

#include <functional>
#include <random>

#include "reference/evaluate.hpp"
#include "tenon/sdk/request.hpp"

namespace tenon::conformance {

using Shape = std::vector<sdk::Dim>;
using Random = std::mt19937_64;

/// Gives an operand's element from its number, counted row by row.
using Fill = std::function<double(int64_t element, Random& random)>;

Fill uniform(double low = -1, double high = 1);
Fill constant(double value);
/// The values in order, each `repeat` times, again and again.
Fill listed(std::vector<double> values, int64_t repeat = 1);
/// Whole numbers from `low` to `high`.
Fill integers(int64_t low, int64_t high);
/// Distinct whole numbers from 0 to `count` - 1, in no order.
Fill shuffled(int64_t count);

/// How an operand lies in memory.
enum class View {
  Dense,
  Misaligned,  // starts one element into an aligned place
  Padded,      // each row is followed by a gap
  Spread,      // every other element
  Transposed,  // the last two axes change places
  Reversed,    // the last axis runs backwards
  Broadcast,   // stride 0 along the first axis
  Repeated,    // stride 0 along all axes but the last
};
std::string_view name_of(View view);

struct Problem {
  struct Source {
    Fill fill;  // empty for an output, and for quantized data that is random
    /// For a quantized operand: the bytes of its blocks, repeated.
    std::vector<uint8_t> blocks{};
    /// In place of `fill`: one for each launch, for data that must agree with another operand's.
    std::vector<Fill> by_launch{};
  };

  sdk::Request request;
  std::vector<Source> sources;
  /// The symbols' values at each launch of one binding.
  std::vector<std::vector<int64_t>> launches{{}};
  bool correlated = false;
  /// It is one of many like it, which share the candidates after the first between them.
  bool shares_candidates = false;
  reference::Meaning program;
  /// Results worked out beforehand, repeated over an output. The reference must agree with them.
  std::map<int32_t, std::vector<double>> known;
  /// Further uses to state when constants are packed, of which the constant is an operand.
  std::vector<sdk::Request> other_uses;
  /// Outputs that the request allows to be bound over another operand, and that are not.
  std::map<int32_t, int32_t> unused_aliases;

  /// The problem is launched with each of `values`.
  sdk::Dim symbol(sdk::Symbol range, const std::vector<int64_t>& values);
  int32_t input(TenonType type, Shape shape, Fill fill = uniform(), View view = View::Dense);
  int32_t quantized(const sdk::Scheme& scheme, Shape shape, View view = View::Dense);
  int32_t output(TenonType type, Shape shape, View view = View::Dense);
  int32_t internal(Shape shape, TenonType type = TENON_TYPE_F32);
  int32_t with_role(int32_t value, TenonRole role);
  sdk::Value& operator[](int32_t value) { return request.values[value]; }

  /// Adds a node, and returns its first output.
  int32_t node(TenonOp op, std::vector<int32_t> inputs, std::vector<int32_t> outputs,
               std::map<TenonAttributeKey, sdk::Attribute> attributes = {});
  using Terms = std::vector<sdk::Term>;
  int32_t map(std::vector<int32_t> inputs, std::vector<int32_t> outputs,
              const std::function<Terms(sdk::ExpressionBuilder&, const Terms&)>& body);

  /// Moves internal values behind the operands, and validates the request.
  void finish();
  /// Without symbols: only the launches that have the same sizes as that one.
  Problem fixed_at(size_t launch) const;

 private:
  int32_t add(sdk::Value value, View view, Fill fill);
};

}  // namespace tenon::conformance
