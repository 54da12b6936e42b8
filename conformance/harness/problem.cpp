#include "harness/problem.hpp"

#include <algorithm>
#include <numeric>

#include "harness/requests.hpp"

namespace tenon::conformance {

// The standard fixes the generator's output but not its distributions', so these use the former.
Fill uniform(double low, double high) {
  return [=](int64_t, Random& random) {
    return low + (high - low) * static_cast<double>(random() >> 11U) * 0x1p-53;
  };
}

Fill constant(double value) { return listed({value}); }

Fill listed(std::vector<double> values, int64_t repeat) {
  return [values = std::move(values), repeat](int64_t element, Random&) {
    return values[element / repeat % std::ssize(values)];
  };
}

Fill integers(int64_t low, int64_t high) {
  return [=](int64_t, Random& random) {
    return static_cast<double>(low + static_cast<int64_t>(random() % (high - low + 1)));
  };
}

Fill shuffled(int64_t count) {
  constexpr int64_t kPrime = 1000003;
  return
      [=](int64_t element, Random&) { return static_cast<double>((element + 1) * kPrime % count); };
}

std::string_view name_of(View view) {
  constexpr std::array<std::string_view, 8> kNames{
      "dense", "misaligned", "padded", "spread", "transposed", "reversed", "broadcast", "repeated"};
  return kNames[static_cast<size_t>(view)];
}

sdk::Dim Problem::symbol(sdk::Symbol range, const std::vector<int64_t>& values) {
  launches.resize(std::max(launches.size(), values.size()), launches.back());
  for (size_t i = 0; i < launches.size(); ++i) {
    launches[i].push_back(values[i % values.size()]);
  }
  request.symbols.push_back(range);
  return {1, std::ssize(request.symbols) - 1};
}

int32_t Problem::add(sdk::Value value, View view, Fill fill) {
  const int last = value.rank() - 1;
  const int64_t block = value.scheme ? value.scheme->block : 1;
  Shape stored = value.shape;
  if (view == View::Padded) {
    stored[last].factor += 3 * block;
  } else if (view == View::Transposed) {
    std::swap(stored[last], stored[last - 1]);
  }
  value.strides = sdk::Value::dense(value.type, stored, value.scheme).strides;
  switch (view) {
    case View::Misaligned:
      value.alignment = value.scheme ? 2 : sdk::type_bytes(value.type);
      break;
    case View::Spread:
      std::ranges::for_each(value.strides, [](sdk::Dim& stride) { stride.factor *= 2; });
      break;
    case View::Transposed:
      std::swap(value.strides[last], value.strides[last - 1]);
      break;
    case View::Reversed:
      value.strides[last] = -1;
      break;
    case View::Broadcast:
      value.strides[0] = 0;
      break;
    case View::Repeated:
      std::fill_n(value.strides.begin(), last, 0);
      break;
    default:
      break;
  }
  request.values.push_back(std::move(value));
  sources.push_back({std::move(fill)});
  return static_cast<int32_t>(sources.size() - 1);
}

int32_t Problem::input(TenonType type, Shape shape, Fill fill, View view) {
  return add({.type = type, .shape = std::move(shape)}, view, std::move(fill));
}

int32_t Problem::quantized(const sdk::Scheme& scheme, Shape shape, View view) {
  return add({.shape = std::move(shape), .scheme = scheme}, view, {});
}

int32_t Problem::output(TenonType type, Shape shape, View view) {
  return input(type, std::move(shape), {}, view);
}

int32_t Problem::internal(Shape shape, TenonType type) {
  return with_role(output(type, std::move(shape)), TENON_ROLE_INTERNAL);
}

int32_t Problem::with_role(int32_t value, TenonRole role) {
  request.values[value].role = role;
  return value;
}

int32_t Problem::node(TenonOp op, std::vector<int32_t> inputs, std::vector<int32_t> outputs,
                      std::map<TenonAttributeKey, sdk::Attribute> attributes) {
  request.nodes.push_back({op, std::move(inputs), std::move(outputs), std::move(attributes)});
  return request.nodes.back().outputs[0];
}

int32_t Problem::map(std::vector<int32_t> inputs, std::vector<int32_t> outputs,
                     const std::function<Terms(sdk::ExpressionBuilder&, const Terms&)>& body) {
  sdk::ExpressionBuilder builder;
  Terms terms;
  for (const int32_t each : inputs) {
    terms.push_back(builder.input(std::ssize(terms), request.values[each].type));
  }
  const int32_t first = node(TENON_OP_MAP, std::move(inputs), std::move(outputs));
  request.nodes.back().expression = builder.finish(body(builder, terms));
  return first;
}

void Problem::finish() {
  std::vector<int32_t> order(sources.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int32_t i) { return !request.values[i].internal(); });
  const auto renumber = [&](int32_t& value) {
    if (value != sdk::kNone) {
      value = static_cast<int32_t>(std::ranges::find(order, value) - order.begin());
    }
  };
  const Problem before = *this;
  known.clear();
  for (size_t i = 0; i < order.size(); ++i) {
    request.values[i] = before.request.values[order[i]];
    renumber(request.values[i].alias);
    sources[i] = before.sources[order[i]];
    if (before.known.contains(order[i])) {
      known[static_cast<int32_t>(i)] = before.known.at(order[i]);
    }
  }
  for (sdk::Node& each : request.nodes) {
    std::ranges::for_each(each.inputs, renumber);
    std::ranges::for_each(each.outputs, renumber);
  }
  unused_aliases.clear();
  for (auto [output, other] : std::vector<std::pair<int32_t, int32_t>>(
           before.unused_aliases.begin(), before.unused_aliases.end())) {
    renumber(output);
    renumber(other);
    unused_aliases[output] = other;
  }
  sdk::validate(request);
}

Problem Problem::fixed_at(size_t launch) const {
  Problem fixed = *this;
  fixed.request = with_fixed_sizes(request, launches[launch]);
  for (sdk::Request& use : fixed.other_uses) {
    std::vector<int64_t> least;
    std::ranges::transform(use.symbols, std::back_inserter(least), &sdk::Symbol::minimum);
    use = with_fixed_sizes(use, least);
  }
  for (size_t i = launches.size(); i-- > 0;) {
    for (Source& source : fixed.sources) {
      if (launches[i] != launches[launch] && !source.by_launch.empty()) {
        source.by_launch.erase(source.by_launch.begin() + static_cast<int64_t>(i));
      }
    }
  }
  fixed.launches.assign(std::ranges::count(launches, launches[launch]), {});
  return fixed;
}

}  // namespace tenon::conformance
