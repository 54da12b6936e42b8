#include "harness/choices.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <random>
#include <sstream>

#include "tenon/sdk/error.hpp"

namespace tenon::conformance {

uint64_t seed_of(std::string_view name, uint64_t seed) {
  std::vector<uint32_t> words{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32U)};
  words.insert(words.end(), name.begin(), name.end());
  std::array<uint32_t, 2> mixed{};
  std::seed_seq(words.begin(), words.end()).generate(mixed.begin(), mixed.end());
  return uint64_t{mixed[0]} << 32U | mixed[1];
}

Choices::Choices(std::optional<uint64_t> seed, Values pinned)
    : state_(std::make_shared<State>(State{seed, std::move(pinned)})) {}

Choices Choices::within(const std::string& part) const {
  Choices inner = *this;
  inner.prefix_ += part + ".";
  return inner;
}

Choices::Values Choices::made() const {
  Values values;
  for (const auto& [name, choice] : state_->made) {
    if (choice.value != choice.simplest) {
      values[name] = choice.value;
    }
  }
  return values;
}

Choices::Values Choices::all_made() const {
  Values values;
  for (const auto& [name, choice] : state_->made) {
    if (name.starts_with(prefix_)) {
      values[name.substr(prefix_.size())] = choice.value;
    }
  }
  return values;
}

template <class Draw>
int64_t Choices::choose(const std::string& name, int64_t simplest, int64_t most,
                        const Draw& draw) const {
  const std::string whole = prefix_ + name;
  int64_t value = simplest;
  if (const auto pinned = state_->pinned.find(whole); pinned != state_->pinned.end()) {
    value = pinned->second;
  } else if (state_->seed) {
    std::mt19937_64 random(seed_of(whole, *state_->seed));
    value = draw([&](int64_t count) { return static_cast<int64_t>(random() % count); });
  }
  value = std::clamp(value, simplest, most);
  state_->made[whole] = {value, simplest};
  return value;
}

int64_t Choices::below(const std::string& name, int64_t count) const {
  return choose(name, 0, count - 1, [&](auto random_below) { return random_below(count); });
}

int64_t Choices::seldom_above_zero(const std::string& name, int64_t count) const {
  return choose(name, 0, count - 1,
                [&](auto random_below) { return random_below(2) == 0 ? 0 : random_below(count); });
}

bool Choices::chance(const std::string& name, int64_t one_in) const {
  // With every second seed, what is only unusual is as likely as not, so that such things meet.
  one_in = one_in <= 6 && state_->seed.value_or(0) % 2 == 1 ? 2 : one_in;
  return choose(name, 0, 1, [&](auto random_below) { return random_below(one_in) == 0 ? 1 : 0; }) >
         0;
}

int64_t Choices::size(const std::string& name, int64_t most) const {
  return choose(name, 1, most, [&](auto random_below) {
    const int64_t powers = std::bit_width(static_cast<uint64_t>(most));
    const int64_t first_try = random_below(powers);
    const int64_t power = int64_t{1} << std::max(first_try, random_below(powers));
    const int64_t any = power + random_below(std::min(power, most - power + 1));
    const std::array forms{power, power, power - 1, power + 1, any, any < 8 ? any : any / 8 * 8};
    return forms[random_below(std::ssize(forms))];
  });
}

std::string to_string(const Choices::Values& values) {
  std::string list;
  for (const auto& [name, value] : values) {
    list += sdk::text(list.empty() ? "" : ",", name, "=", value);
  }
  return list;
}

Choices::Values parse_choices(const std::string& list) {
  Choices::Values values;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t sign = std::min(item.find('='), item.size() - 1);
    const char* end = item.data() + item.size();
    const auto [stop, error] =
        std::from_chars(item.data() + sign + 1, end, values[item.substr(0, sign)]);
    if (item.empty() || error != std::errc() || stop != end) {
      throw std::invalid_argument(sdk::text("the choice \"", item, "\" is not NAME=NUMBER"));
    }
  }
  return values;
}

}  // namespace tenon::conformance
