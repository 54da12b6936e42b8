#include "constraints/numbers.hpp"

#include <charconv>
#include <cmath>

#include "constraints/regex.hpp"

namespace tenon::models::constraints {
namespace {

/// A double tells apart all numbers of this many digits.
constexpr int kExactDigits = 15;
constexpr int kIntegerDigits = 18;
constexpr int kSixteenthDigits = 4;

std::string integer_pattern(int digits) { return text("0|-?[1-9][0-9]{0,", digits - 1, "}"); }

std::string decimal_pattern() {
  std::string pattern = text("-?0\\.[0-9]{1,", kExactDigits - 1, "}");
  for (int whole = 1; whole < kExactDigits; ++whole) {
    pattern += text("|-?[1-9][0-9]{", whole - 1, "}\\.[0-9]{1,", kExactDigits - whole, "}");
  }
  return pattern;
}

void add_character(const AddEdge& add, char character, const StateKey& target) {
  add({static_cast<char32_t>(character), static_cast<char32_t>(character)}, target);
}

int sign_of(int number) { return number < 0 ? -1 : number > 0 ? 1 : 0; }

/// Compares a number with a bound, digit by digit.
class Comparison {
 public:
  explicit Comparison(const OrderedJson& bound) : negative_(bound.get<double>() < 0) {
    std::string digits = bound.dump();
    if (bound.is_number_float()) {
      std::array<char, 400> fixed{};
      digits.assign(fixed.data(), std::to_chars(fixed.data(), fixed.data() + fixed.size(),
                                                bound.get<double>(), std::chars_format::fixed)
                                      .ptr);
    }
    std::erase(digits, '-');
    whole_ = digits.substr(0, digits.find('.'));
    fraction_ = digits.substr(std::min(whole_.size() + 1, digits.size()));
  }

  /// The texts whose order against the bound is `side`, or also equal.
  Automaton texts(int side, bool or_equal, Budget& budget) const {
    const auto describe = [&](const StateKey& key, const AddEdge& add) {
      if (key == StateKey(kFields)) {
        add_character(add, '-', {1, 0, 0, 0});
      }
      if (key[kInFraction] == 0) {
        add_character(add, '.', {key[kNegative], 1, 0, whole_order(key)});
      }
      for (char digit = '0'; digit <= '9'; ++digit) {
        add_character(add, digit, after_digit(key, digit));
      }
      return order(key) == side || (order(key) == 0 && or_equal);
    };
    return explore(StateKey(kFields), describe, budget);
  }

 private:
  /// A state: the digits that were read of this part, and the order of the first that differed.
  enum Field { kNegative, kInFraction, kDigits, kOrder, kFields };

  StateKey after_digit(StateKey key, char digit) const {
    const std::string& part = key[kInFraction] != 0 ? fraction_ : whole_;
    const int size = static_cast<int>(part.size());
    if (key[kOrder] == 0) {
      key[kOrder] = sign_of(digit - (key[kDigits] < size ? part[key[kDigits]] : '0'));
    }
    key[kDigits] = std::min(key[kDigits] + 1, size + 1);
    return key;
  }

  int whole_order(const StateKey& key) const {
    const int longer = sign_of(key[kDigits] - static_cast<int>(whole_.size()));
    return longer != 0 ? longer : key[kOrder];
  }

  int order(const StateKey& key) const {
    const int sign = key[kNegative] != 0 ? -1 : 1;
    if ((sign < 0) != negative_) {
      return sign;
    }
    const bool in_fraction = key[kInFraction] != 0;
    const int so_far = in_fraction ? key[kOrder] : whole_order(key);
    const bool bound_goes_on = (in_fraction ? key[kDigits] : 0) < std::ssize(fraction_);
    return sign * (so_far == 0 && bound_goes_on ? -1 : so_far);
  }

  bool negative_;
  std::string whole_;
  std::string fraction_;
};

/// A state is the remainder so far, and the count of decimals, or -1 before the point.
Automaton multiples(double divisor, Budget& budget) {
  int decimals = 0;
  for (; divisor != std::floor(divisor); ++decimals) {
    divisor *= 10;
  }
  budget.spend(static_cast<size_t>(std::min(divisor, 1e9)));
  const auto modulus = static_cast<int>(divisor);
  const auto describe = [&](const StateKey& key, const AddEdge& add) {
    const bool whole = key[1] < 0;
    if (whole) {
      add_character(add, '-', key);
      add_character(add, '.', {key[0], 0});
    }
    for (char digit = '0'; digit <= '9' && key[1] < decimals; ++digit) {
      add_character(add, digit, {(key[0] * 10 + digit - '0') % modulus, whole ? -1 : key[1] + 1});
    }
    int remainder = key[0];
    for (int missing = std::max(key[1], 0); missing < decimals; ++missing) {
      remainder = remainder * 10 % modulus;
    }
    return remainder == 0;
  };
  return explore({0, -1}, describe, budget);
}

bool lies_below(const std::optional<NumberBound>& most, const std::optional<NumberBound>& least) {
  return most && least &&
         (most->wide() < least->wide() ||
          (most->wide() == least->wide() && (most->exclusive || least->exclusive)));
}

}  // namespace

void NumberLimits::raise_least(const NumberBound& bound) {
  if (!lies_below(NumberBound{bound.value}, least)) {
    least = bound;
  }
}

void NumberLimits::lower_most(const NumberBound& bound) {
  if (!lies_below(most, NumberBound{bound.value})) {
    most = bound;
  }
}

bool NumberLimits::admit(const OrderedJson& number) const {
  const NumberBound point{number};
  const auto divides = [&](double divisor) { return std::fmod(point.wide(), divisor) == 0; };
  return !lies_below(point, least) && !lies_below(most, point) &&
         std::ranges::all_of(divisors, divides);
}

bool NumberLimits::apart_from(const NumberLimits& other) const {
  return lies_below(most, other.least) || lies_below(other.most, least);
}

bool is_exact_divisor(double divisor) {
  const double sixteenths = std::ldexp(divisor, kSixteenthDigits);
  return sixteenths == std::floor(sixteenths);
}

Automaton number_texts(const NumberLimits& limits, bool only_integers, Budget& budget) {
  if (!limits.least && !limits.most && limits.divisors.empty()) {
    const std::string integer = integer_pattern(kIntegerDigits);
    const std::string number = text("(-0|", integer, ")(\\.[0-9]{1,17})?([eE][-+]?[0-9]{1,2})?");
    return full_matches(only_integers ? integer : number, budget);
  }
  const std::string integer =
      integer_pattern(limits.divisors.empty() ? kIntegerDigits : kExactDigits);
  Automaton texts =
      full_matches(only_integers ? integer : integer + "|" + decimal_pattern(), budget);
  texts = difference(texts, full_matches("-0\\.0*", budget), budget);
  for (const auto& [bound, side] : {std::pair(&limits.least, 1), std::pair(&limits.most, -1)}) {
    if (*bound) {
      const Automaton within =
          Comparison((*bound)->value).texts(side, !(*bound)->exclusive, budget);
      texts = intersection(texts, within, budget);
    }
  }
  for (const double divisor : limits.divisors) {
    texts = intersection(texts, multiples(divisor, budget), budget);
  }
  return texts;
}

}  // namespace tenon::models::constraints
