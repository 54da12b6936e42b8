// The named numbers from which a generated case is made. With them it can be made again, changed in
// one field, or made simpler.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace tenon::conformance {

/// Each choice follows from the seed and from its name alone, so to change one moves no other.
class Choices {
 public:
  using Values = std::map<std::string, int64_t>;

  /// What is not pinned is random, or without a seed the simplest.
  explicit Choices(std::optional<uint64_t> seed, Values pinned = {});

  /// The same choices, seen from a part of the case: its names get a prefix.
  Choices within(const std::string& part) const;
  /// The values that were chosen so far, but for the simplest.
  Values made() const;
  /// Those of this part, the simplest too, without the prefix.
  Values all_made() const;

  /// From 0, which is the simplest, to `count` - 1.
  int64_t below(const std::string& name, int64_t count) const;
  /// The same, but 0 in at least half of all cases.
  int64_t seldom_above_zero(const std::string& name, int64_t count) const;
  bool chance(const std::string& name, int64_t one_in = 2) const;
  /// From 1 to `most`: mostly at a power of two, beside one, or a multiple of 8.
  int64_t size(const std::string& name, int64_t most) const;

  template <class Option>
  Option among(const std::string& name, const std::vector<Option>& options) const {
    return options[below(name, std::ssize(options))];
  }
  template <class Option>
  Option mostly_first(const std::string& name, const std::vector<Option>& options) const {
    return options[seldom_above_zero(name, std::ssize(options))];
  }

 private:
  struct Choice {
    int64_t value;
    int64_t simplest;
  };
  struct State {
    std::optional<uint64_t> seed;
    Values pinned;
    std::map<std::string, Choice> made{};
  };

  template <class Draw>
  int64_t choose(const std::string& name, int64_t simplest, int64_t most, const Draw& draw) const;

  std::shared_ptr<State> state_;
  std::string prefix_;
};

/// The same on every machine.
uint64_t seed_of(std::string_view name, uint64_t seed);

/// "depth=33,type=1"
std::string to_string(const Choices::Values& values);
/// Throws std::invalid_argument for any other form.
Choices::Values parse_choices(const std::string& list);

}  // namespace tenon::conformance
