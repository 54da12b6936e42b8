// The functions that every template has: Jinja's, and the two that transformers adds.
#include <chrono>
#include <ctime>
#include <utility>

#include "jinja/access.hpp"
#include "jinja/builtins.hpp"
#include "jinja/printing.hpp"
#include "jinja/strings.hpp"

namespace tenon::models::jinja {
namespace {

Value range_function(Arguments& arguments) {
  constexpr size_t kLongest = 100'000;  // as in Jinja's sandbox
  if (arguments.positional.size() == 1) {
    arguments.positional.insert(arguments.positional.begin(), 0);
  }
  const auto [start, stop, by] = arguments.bind({{"start"}, {"stop"}, {"step", 1}});
  const int64_t step = by.integer();
  if (step == 0) {
    fail("a range's step cannot be zero");
  }
  List numbers;
  for (int64_t next = start.integer(); step > 0 ? next < stop.integer() : next > stop.integer();) {
    if (numbers.size() == kLongest) {
      fail("a range is past the limit of ", std::to_string(kLongest), " numbers");
    }
    numbers.push_back(Value(next).with_origin(std::max(start.origin(), by.origin())));
    if (__builtin_add_overflow(next, step, &next)) {
      break;
    }
  }
  return {std::move(numbers), Kind::Range};
}

/// As Python's dict() takes them: a dict or pairs, and then those that have names.
Dict entries_given(Arguments& arguments) {
  const Dict named = std::exchange(arguments.named, {});
  const auto [first] = arguments.bind({{"entries", List()}});
  Dict entries;
  for (const Value& pair :
       Elements(first.defined().is(Kind::Dict) ? pairs_of(first.dict()) : first)) {
    const List both = unpacked(pair, 2);
    entries.set(both[0], both[1]);
  }
  for (const auto& [key, value] : named.entries()) {
    entries.set(key, value);
  }
  return entries;
}

Value joiner_function(Arguments& arguments) {
  const Value separator = arguments.bind({{"sep", ", "}})[0];
  return Value::function(
      [separator, used = false](Arguments&) mutable {
        return std::exchange(used, true) ? separator : Value("");
      },
      separator);
}

/// A namespace with `current`, `next()` and `reset()`.
Value cycler_function(Arguments& arguments, Dict& members) {
  if (arguments.positional.empty()) {
    fail("cycler needs values");
  }
  const Value values(arguments.positional, Kind::Tuple);
  const auto position = std::make_shared<size_t>();
  const auto move_to = [&members, values, position](size_t index) {
    const Value left = values.elements()[*position];
    *position = index % values.elements().size();
    members.set("current", values.elements()[*position]);
    return left;
  };
  const auto next = [=](Arguments&) { return move_to(*position + 1); };
  const auto reset = [=](Arguments&) {
    move_to(0);
    return Value();
  };
  move_to(0);
  members.set("next", Value::function(next, values));
  members.set("reset", Value::function(reset, values));
  return Value::namespace_of(members);
}

Value raise_exception_function(Arguments& arguments) {
  fail("the template raised an error: ", as_string(arguments.only("message")).view());
}

/// Python's local time has microseconds, and no zone.
std::string c_time_format(std::string_view format, int64_t microseconds) {
  std::string translated;
  for (size_t at = 0; at < format.size(); ++at) {
    const std::string_view part = format.substr(at, format[at] == '%' ? 2 : 1);
    if (part == "%f") {
      translated += std::to_string(1'000'000 + microseconds).substr(1);
    } else if (part != "%z" && part != "%Z") {
      translated += part;
    }
    at += part.size() - 1;
  }
  return translated;
}

Value strftime_now_function(Arguments& arguments) {
  const Value format = arguments.only("format");
  const auto now = std::chrono::system_clock::now();
  const std::time_t seconds = std::chrono::system_clock::to_time_t(now);
  const int64_t microseconds = now.time_since_epoch() / std::chrono::microseconds(1) % 1'000'000;
  std::tm local{};
  localtime_r(&seconds, &local);
  MeteredString shown(256 + 16 * format.text().size(), '\0');
  Budget::spend(shown.size());
  shown.resize(std::strftime(shown.data(), shown.size(),
                             c_time_format(format.view(), microseconds).c_str(), &local));
  if (valid_bytes(shown) != shown.size()) {
    fail("the time is not UTF-8 in this locale");
  }
  return Text(shown, format.text().least_trusted());
}

}  // namespace

std::optional<Value> global_function(std::string_view name, Namespaces& namespaces) {
  if (name == "namespace") {
    return Value::function([&namespaces](Arguments& arguments) {
      return Value::namespace_of(namespaces.emplace_back(entries_given(arguments)));
    });
  }
  if (name == "cycler") {
    return Value::function([&namespaces](Arguments& arguments) {
      return cycler_function(arguments, namespaces.emplace_back());
    });
  }
  constexpr std::pair<std::string_view, Value (*)(Arguments&)> kFunctions[] = {
      {"dict", [](Arguments& arguments) { return Value(entries_given(arguments)); }},
      {"joiner", joiner_function},
      {"raise_exception", raise_exception_function},
      {"range", range_function},
      {"strftime_now", strftime_now_function}};
  for (const auto& [known, function] : kFunctions) {
    if (name == known) {
      return Value::function(function);
    }
  }
  return std::nullopt;
}

}  // namespace tenon::models::jinja
