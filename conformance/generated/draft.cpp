#include "generated/draft.hpp"

#include <numeric>

#include "tenon/sdk/formats/gguf.hpp"

namespace tenon::conformance {
namespace {

constexpr size_t kMostSymbols = 2;
/// In the units of `cost_of`: a few hundredths of a second.
constexpr int64_t kMostCost = 6'000'000;

/// About how long the suite takes over a problem, counted in the reference's multiplications.
int64_t cost_of(const Problem& problem) {
  constexpr int64_t kElementCost = 20;
  int64_t cost = 0;
  for (const std::vector<int64_t>& symbols : problem.launches) {
    const auto value = [&](int32_t number) { return problem.request.values[number].at(symbols); };
    for (int32_t i = 0; i < std::ssize(problem.request.values); ++i) {
      cost += kElementCost * value(i).count();
    }
    for (const sdk::Node& node : problem.request.nodes) {
      const int64_t results = value(node.outputs[0]).count();
      cost += 2 * results * std::ssize(node.expression.instructions);
      if (node.op == TENON_OP_MATMUL) {
        const sdk::Geometry left = value(node.inputs[0]);
        cost += results * left.shape[left.rank - 1];
      } else if (node.op == TENON_OP_ATTENTION) {
        const int64_t pages = node.input(5) == kNone ? 1 : value(node.inputs[5]).shape[1];
        const sdk::Geometry q = value(node.inputs[0]);
        cost += pages * value(node.inputs[1]).shape[1] *
                (2 * q.count() + results + kElementCost * q.count(3));
      }
    }
  }
  return cost;
}

/// Whether each element has a place of its own, as those of an output must.
bool can_be_written(const sdk::Value& value) {
  return value.role != TENON_ROLE_CONSTANT &&
         std::ranges::all_of(value.strides, [](sdk::Dim stride) { return stride.factor > 0; });
}

}  // namespace

Draft::Draft(const Subject& subject, Choices its_choices, Purpose purpose, const Sizes& caps)
    : choices(std::move(its_choices)), purpose_(purpose) {
  // The extent that goes first may be long, and the others share what work it leaves.
  const int64_t count = std::ssize(subject.extents);
  const int64_t first = choices.below("longest", count);
  int64_t work = subject.work / purpose.share;
  for (int64_t i = 0; i < count; ++i) {
    const Extent& extent = subject.extents[(first + i) % count];
    const int64_t allowed = i == 0 && purpose.brief ? extent.most : std::max(work, extent.room);
    const int64_t cap = caps.contains(extent.name) ? caps.at(extent.name) : extent.most;
    work /= sizes_[extent.name] = choices.size(extent.name, std::min(cap, allowed));
  }
  kept_ = purpose.brief && count > 1 ? subject.extents[first].name : "";
  if (!purpose.brief && choices.chance("empty", 16)) {
    empty_ = subject.extents[choices.below("empty.extent", count)].name;
  }
  p.launches.resize(purpose.brief ? 1 : 2);
}

const Draft::Sizes::value_type& Draft::largest_extent() const {
  return *std::ranges::max_element(
      sizes_, {}, [&](const auto& each) { return each.first == kept_ ? 0 : each.second; });
}

sdk::Dim Draft::dim(const std::string& extent) {
  if (const auto known = dims_.find(extent); known != dims_.end()) {
    return known->second;
  }
  const Choices own = choices.within(extent);
  const int64_t size = sizes_.at(extent);
  if (purpose_.brief || p.request.symbols.size() == kMostSymbols || !own.chance("symbolic", 3)) {
    return dims_[extent] = extent == empty_ ? 0 : size;
  }
  const int64_t factor = std::gcd(size, own.mostly_first<int64_t>("factor", {1, 2, 3, 16}));
  const int64_t large = size / factor;
  const int64_t divisor = std::gcd(large, own.mostly_first<int64_t>("divisor", {1, 2, 8, 64}));
  const int64_t small = extent == empty_ ? 0 : divisor * own.size("small", large / divisor);
  const sdk::Symbol range{own.among<int64_t>("minimum", {small, std::min(small, divisor), 0}),
                          large * own.among<int64_t>("maximum", {1, 2, 5}), divisor};
  // From launch to launch only the second symbol changes, then only the first, then both: by
  // a little, which a kernel's grid may not notice, and then back.
  const int64_t nearly = std::max(
      small, large - divisor * own.size("less", std::max<int64_t>(large / divisor / 3, 1)));
  const bool is_first = p.request.symbols.empty();
  const sdk::Dim symbol = p.symbol(range, {small, is_first ? small : large, large, nearly, small});
  return dims_[extent] = {factor, symbol.symbol};
}

int64_t Draft::largest(sdk::Dim dim) const {
  int64_t most = 0;
  for (const std::vector<int64_t>& symbols : p.launches) {
    most = std::max(most, dim.at(symbols));
  }
  return most;
}

TenonType Draft::float_type(const std::string& name) const {
  const std::vector<TenonType> types{kF32, kF16, kBf16, kF32};
  const Choices own = choices.within(name);
  return own.chance("own_type", 3) ? own.among("type", types) : choices.among("main_type", types);
}

TenonType Draft::index_type(const std::string& name) const {
  return choices.within(name).among<TenonType>("type", {kI32, kI64});
}

sdk::Scheme Draft::scheme(const std::string& name, int64_t row_length) const {
  const Choices own = choices.within(name);
  if (!own.chance("scaled", 3)) {
    const std::vector<TenonFormat> common{TENON_FORMAT_Q8_0, TENON_FORMAT_Q4_0, TENON_FORMAT_Q4_K,
                                          TENON_FORMAT_Q6_K};
    const int64_t formats = std::ssize(sdk::kGgufFormats);
    return sdk::Scheme::gguf(own.chance("rare_format")
                                 ? TENON_FORMAT_Q4_0 + own.below("any_format", formats)
                                 : own.among("format", common));
  }
  const std::vector<TenonType> scales{kF32, kF16, kBf16, TENON_TYPE_E8M0, TENON_TYPE_F8_E4M3};
  const int64_t levels = own.below("levels", 3);  // block scales, both, or only the tensor's
  const int64_t row = sdk::round_up(std::max<int64_t>(row_length, 1), 4);
  return sdk::Scheme::scaled(
      own.among<TenonType>("codes", {TENON_TYPE_I8, TENON_TYPE_I4, TENON_TYPE_I2,
                                     TENON_TYPE_F8_E4M3, TENON_TYPE_F8_E5M2, TENON_TYPE_F4_E2M1}),
      own.chance("symmetric"), own.among<int64_t>("block", {32, 8, 16, 24, 64, 128, 256, row}),
      levels < 2 ? own.among("scale_type", scales) : TenonType{TENON_TYPE_NONE},
      levels > 0 ? own.among("tensor_scale_type", scales) : TenonType{TENON_TYPE_NONE});
}

Fill Draft::data(const std::string& name, TenonType type, Range range) const {
  const Choices own = choices.within(name);
  if (type == kBool) {
    return integers(0, 2);
  }
  if (!reference::is_real(type)) {
    const int64_t top = type == kI64 ? int64_t{1} << 52 : INT32_MAX;
    return own.chance("large") ? integers(-top, top) : integers(-100, 100);
  }
  // Sums of small whole numbers are exact, so there a single lost term shows.
  const Fill plain = own.mostly_first<Fill>(
      "data",
      {uniform(), integers(-3, 3), integers(1, 3), uniform(-4, -2), uniform(0, 4),
       [](int64_t i, Random& random) { return random() % 8 == 0 ? uniform()(i, random) : 0; }});
  if (range == Range::Tame) {
    return plain;
  }
  const bool narrow = type == kF16 || sdk::is_fp8(type);
  const double scale = own.mostly_first<double>("scale", {1, 0x1p-5, 32, narrow ? 64 : 0x1p17});
  const bool outliers = own.chance("outliers", 6);
  const bool special = range == Range::Special && own.chance("special", 4);
  return [=](int64_t i, Random& random) {
    constexpr std::array kSpecial{kNan, kInfinity, -kInfinity, -0.0, 1e-41, -6e-8};
    if (special && random() % 97 == 0) {
      return kSpecial[random() % kSpecial.size()];
    }
    return plain(i, random) * scale * (outliers && random() % 61 == 0 ? 128 : 1);
  };
}

void Draft::choose_precision() {
  p.request.precision = choices.mostly_first<TenonPrecision>(
      "precision",
      {TENON_PRECISION_HALF, TENON_PRECISION_EXACT, TENON_PRECISION_MIXED, TENON_PRECISION_TF32});
}

void Draft::choose_strides(const Choices& own, sdk::Value& value, bool written) const {
  const int rank = value.rank();
  const int64_t block = value.scheme ? value.scheme->block : 1;
  const bool strided = rank > 0 && !purpose_.dense && own.chance("strided", 3);
  const auto symbolic = std::ranges::count(value.shape.begin() + std::min(rank, 1),
                                           value.shape.end(), false, &sdk::Dim::constant);
  if (!strided && (symbolic == 0 || (symbolic == 1 && !own.chance("room_for_the_largest")))) {
    value.strides = sdk::Value::dense(value.type, value.shape, value.scheme).strides;
    return;
  }
  std::vector<int> order(rank);  // of the axes in memory, the innermost last
  std::iota(order.begin(), order.end(), 0);
  int64_t stride = 1;
  int64_t gap = 0;
  if (strided) {
    const auto movable = value.scheme && rank > 1 ? rank - 1 : rank;
    std::swap(order[movable - 1], order[movable - 1 - own.seldom_above_zero("swap", movable)]);
    stride = value.scheme ? 1 : own.mostly_first<int64_t>("step", {1, 2, 3});
    gap = block * own.among<int64_t>("gap", {0, 1, 3, 4, 8, 16});
  }
  value.strides.resize(rank);
  for (int place = rank; place-- > 0;) {
    value.strides[order[place]] = stride;
    const int64_t size = std::max<int64_t>(largest(value.shape[order[place]]), 1);
    stride = sdk::round_up(stride * size, block) + (place >= rank - 2 ? gap : 0);
  }
  if (!strided || written) {
    return;
  }
  const int free_axes = value.scheme ? rank - 1 : rank;
  if (const int64_t axis = own.seldom_above_zero("broadcast", free_axes + 1); axis > 0) {
    value.strides[axis - 1] = 0;
  }
  if (const int64_t axis = own.seldom_above_zero("reversed", rank + 1); axis > 0 && !value.scheme) {
    value.strides[axis - 1].factor *= -1;
  }
}

int32_t Draft::add(const Choices& own, sdk::Value value, bool written) {
  choose_strides(own, value, written);
  const auto least = static_cast<uint32_t>(value.scheme ? 2 : sdk::type_bytes(value.type));
  const uint32_t alignment =
      own.chance("misaligned", 4) ? own.among<uint32_t>("alignment", {1, 4, 8, 16, 32, 128}) : 256;
  value.alignment = std::max(least, alignment);
  p.request.values.push_back(std::move(value));
  p.sources.emplace_back();
  return static_cast<int32_t>(p.sources.size() - 1);
}

int32_t Draft::input(const std::string& name, TenonType type, const Shape& shape, Fill fill,
                     bool weight) {
  const Choices own = choices.within(name);
  const int32_t value = add(own, {.type = type, .shape = shape}, false);
  p.sources[value].fill = std::move(fill);
  std::vector<TenonRole> roles{TENON_ROLE_ACTIVATION, TENON_ROLE_STATE};
  if (std::ranges::all_of(shape, &sdk::Dim::constant)) {
    roles.insert(weight ? roles.begin() : roles.end(), TENON_ROLE_CONSTANT);
  }
  return p.with_role(value, own.mostly_first("role", roles));
}

int32_t Draft::input(const std::string& name, TenonType type, const Shape& shape, Range range,
                     bool weight) {
  const Fill plain = data(name, type, range);
  const bool patterned = !shape.empty() && choices.within(name).chance("patterned", 3);
  return input(name, type, shape, patterned ? in_patterns(plain, largest(shape.back()), 0) : plain,
               weight);
}

int32_t Draft::quantized(const std::string& name, const sdk::Scheme& scheme, const Shape& shape) {
  const Choices own = choices.within(name);
  const int32_t value = add(own, {.shape = shape, .scheme = scheme}, false);
  const bool constant =
      std::ranges::all_of(shape, &sdk::Dim::constant) && !own.chance("changes", 4);
  return p.with_role(value, constant ? TENON_ROLE_CONSTANT : TENON_ROLE_ACTIVATION);
}

int32_t Draft::output(const std::string& name, TenonType type, const Shape& shape) {
  const Choices own = choices.within(name);
  const int32_t value = add(own, {.type = type, .shape = shape}, true);
  return p.with_role(value, own.chance("state", 6) ? TENON_ROLE_STATE : TENON_ROLE_ACTIVATION);
}

int32_t Draft::output_or_over(const std::string& name, TenonType type, int32_t input) {
  const Choices own = choices.within(name);
  const sdk::Value other = p[input];
  const int32_t value = output(name, type, other.shape);
  if (purpose_.dense || other.type != type || !can_be_written(other) || !own.chance("alias", 3)) {
    return value;
  }
  p[value] = other;
  if (own.chance("bound_apart", 3)) {
    p.unused_aliases[value] = input;
  } else {
    p[value].alias = input;
  }
  return value;
}

int32_t Draft::passed(const std::string& name, const Shape& shape) {
  if (choices.within(name).chance("stored", 4)) {
    return output(name, float_type(name), shape);
  }
  // An internal value's strides mean nothing, but must be there.
  const int32_t value = p.internal(Shape(shape.size(), 1));
  p[value].shape = shape;
  choose_strides(Choices({}), p[value], true);
  return value;
}

void Draft::fill_by_launch(int32_t operand,
                           const std::function<Fill(size_t, sdk::SymbolValues)>& fill) {
  p.with_role(operand, TENON_ROLE_ACTIVATION);
  for (size_t launch = 0; launch < p.launches.size(); ++launch) {
    p.sources[operand].by_launch.push_back(fill(launch, p.launches[launch]));
  }
}

Fill in_patterns(Fill plain, int64_t length, double blank) {
  length = std::max<int64_t>(length, 1);
  return [plain = std::move(plain), length, blank, pattern = uint64_t{0}, cut = int64_t{0}](
             int64_t i, Random& random) mutable {
    const int64_t place = i % length;
    if (place == 0) {
      pattern = random() % 9;
      cut = static_cast<int64_t>(random() % length);
    }
    const double value = plain(i, random);
    const double ramp = static_cast<double>(place + 1) / static_cast<double>(length);
    return std::array{place < cut ? blank : value,
                      place > cut ? blank : value,
                      place != cut ? blank : value,
                      place + 1 < length ? blank : value,
                      place / 32 % 2 == cut % 2 ? blank : value,
                      blank,
                      value * std::exp2(std::floor(8 * ramp) - 8),
                      value * std::exp2(-std::floor(8 * ramp)),
                      value}[pattern];
  };
}

Problem generate_problem(const Subject& subject, const Choices& choices, Purpose purpose) {
  for (Draft::Sizes caps;;) {
    Draft draft(subject, choices, purpose, caps);
    subject.build(draft);
    const auto& [extent, size] = draft.largest_extent();
    if (size == 1 || cost_of(draft.p) <= kMostCost / purpose.share) {
      draft.p.finish();
      return std::move(draft.p);
    }
    caps[extent] = size - 1 - (size - 1) / 4;
  }
}

std::vector<Problem> as_the_plugin_takes(const Session& session, const Problem& problem) {
  if (!session.fixed_sizes || problem.request.symbols.empty()) {
    return {problem};
  }
  return {problem.fixed_at(0), problem.fixed_at(std::min<size_t>(problem.launches.size() - 1, 2))};
}

}  // namespace tenon::conformance
