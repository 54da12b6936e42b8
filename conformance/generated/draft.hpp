// A problem in the making: its sizes, layouts and data all come from named choices.
#pragma once

#include "cases/cases.hpp"

namespace tenon::conformance {

/// A size that a subject leaves open.
struct Extent {
  std::string name;
  int64_t most;
  int64_t room = 3;  // it may be this large however large the others are
};

class Draft;

/// A kind of request that can be generated.
struct Subject {
  std::string name;
  Profile profile;
  std::vector<Extent> extents;
  int64_t work;  // about the product of the sizes, before any is cut
  void (*build)(Draft&);
};

const std::vector<Subject>& subjects();

/// How a problem will be used.
struct Purpose {
  int64_t share = 1;   // it gets its subject's work, divided by this
  bool brief = false;  // one launch, constant sizes, none of them 0
  bool dense = false;  // and only dense operands
};

/// Which values a float operand may hold.
enum class Range {
  Tame,     // from -4 to 4
  Wide,     // any sizes whose products stay finite
  Special,  // also subnormals, infinities and NaN
};

/// An operand is known by a name, under which its choices stand.
class Draft {
 public:
  using Sizes = std::map<std::string, int64_t>;

  /// No extent is larger than its entry in `caps`.
  Draft(const Subject& subject, Choices its_choices, Purpose purpose, const Sizes& caps);

  /// The extent to cut if the problem takes too long: the largest, but for a brief one's first.
  const Sizes::value_type& largest_extent() const;

  /// An extent, as a constant of at least 1.
  int64_t size(const std::string& extent) const { return sizes_.at(extent); }
  /// An extent that may be 0, or a symbol.
  sdk::Dim dim(const std::string& extent);
  int64_t largest(sdk::Dim dim) const;

  TenonType float_type(const std::string& name) const;
  TenonType index_type(const std::string& name) const;
  sdk::Scheme scheme(const std::string& name, int64_t row_length) const;
  Fill data(const std::string& name, TenonType type, Range range) const;
  void choose_precision();

  /// `weight` says that it is usually a constant.
  int32_t input(const std::string& name, TenonType type, const Shape& shape, Fill fill,
                bool weight = false);
  int32_t input(const std::string& name, TenonType type, const Shape& shape, Range range,
                bool weight = false);
  int32_t quantized(const std::string& name, const sdk::Scheme& scheme, const Shape& shape);
  int32_t output(const std::string& name, TenonType type, const Shape& shape);
  /// The same, or else an output that the request allows over `input`.
  int32_t output_or_over(const std::string& name, TenonType type, int32_t input);
  /// A result that the next node reads: internal, or stored as well.
  int32_t passed(const std::string& name, const Shape& shape);

  /// One fill for each launch, from its number and its symbols. Call it after the last `dim`.
  void fill_by_launch(int32_t operand, const std::function<Fill(size_t, sdk::SymbolValues)>& fill);

  Choices choices;
  Problem p;

 private:
  int32_t add(const Choices& own, sdk::Value value, bool written);
  void choose_strides(const Choices& own, sdk::Value& value, bool written) const;

  Purpose purpose_;
  Sizes sizes_;
  std::string kept_;  // the extent that is never cut
  std::map<std::string, sdk::Dim> dims_;
  std::string empty_;  // the extent that is 0
};

/// Gives each row a pattern: `blank` in its start, its end, every second block, or all but one
/// element; or values that grow or shrink along it. Random data has none of these.
Fill in_patterns(Fill plain, int64_t length, double blank);

/// A problem of the subject. Its last launch has the symbols of its first, and other data.
Problem generate_problem(const Subject& subject, const Choices& choices, Purpose purpose = {});
/// The problem itself, or for a plugin of fixed sizes one at its least sizes and one at its
/// largest.
std::vector<Problem> as_the_plugin_takes(const Session& session, const Problem& problem);

}  // namespace tenon::conformance
