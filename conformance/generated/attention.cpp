// Random ATTENTIONs.
#include "generated/subjects.hpp"

namespace tenon::conformance {
namespace {

/// It differs between sequences and between launches, and now and then needs clamping.
int64_t length_of(int64_t sequence, size_t launch, int64_t keys) {
  const std::array lengths{keys,     keys - 1 - keys / 3, keys / 2 + 1,  keys + 2,   int64_t{1},
                           keys - 1, int64_t{0},          keys / 16 * 8, int64_t{-1}};
  return lengths[(sequence * 2 + launch) % lengths.size()];
}

/// NaN past each sequence's length, where nothing may have an effect.
void spoil_unused_keys(Draft& d, int32_t cache, sdk::Dim keys) {
  const sdk::Value value = d.p[cache];
  if (value.stride(0).factor == 0 || value.stride(1).factor == 0) {
    return;
  }
  const int64_t width = value.size(2).factor * value.size(3).factor;
  d.fill_by_launch(cache, [&](size_t launch, sdk::SymbolValues symbols) {
    return [=, count = keys.at(symbols)](int64_t i, Random& random) {
      const bool used = i / width % count < length_of(i / width / count, launch, count);
      return used ? uniform()(i, random) : kNan;
    };
  });
}

int32_t random_mask(Draft& d, const Shape& shape) {
  const double shift = d.choices.mostly_first<double>("mask.shift", {0, 95, -110});
  const uint64_t hidden = d.choices.among<uint64_t>("mask.hidden_of_16", {5, 0, 15});
  Fill fill = [=](int64_t i, Random& random) {
    return random() % 16 < hidden ? -kInfinity : shift + uniform(-2, 2)(i, random);
  };
  if (d.choices.chance("mask.patterned")) {
    fill = in_patterns(fill, d.largest(shape.back()), -kInfinity);
  }
  return d.input("mask", d.float_type("mask"), shape, fill);
}

}  // namespace

void subject::attention(Draft& d) {
  const Choices& c = d.choices;
  const bool is_large = d.size("keys") * d.size("queries") * d.size("batch") > 1 << 12;
  const int64_t usual_size =
      is_large ? 0 : c.among<int64_t>("usual_head_size", {0, 0, 64, 128, 96});
  const int64_t head_size =
      usual_size > 0 && d.size("head_size") <= 32 ? usual_size : d.size("head_size");
  const int64_t value_size =
      c.chance("other_value_size", 5) ? c.size("value_size", head_size + 8) : head_size;
  const int64_t groups = d.size("groups");
  const int64_t heads = groups * d.size("group_size");
  const int64_t page =
      c.chance("paged", 4) ? c.size("page", std::min<int64_t>(d.size("keys"), 512)) : 0;
  const sdk::Dim queries = d.dim("queries");
  const sdk::Dim keys = page > 0 ? sdk::Dim(d.size("keys") / page * page) : d.dim("keys");
  const sdk::Dim batch = d.dim("batch");
  const int64_t pages = page > 0 ? keys.factor / page : 0;
  const int64_t pool = d.largest(batch) * pages + 1;
  d.choose_precision();

  const TenonType key_type = c.among<TenonType>("k.type", {kF16, kF32, kBf16, kF16});
  const auto cache = [&](const char* name, TenonType type, int64_t width) {
    const Shape shape =
        page > 0 ? Shape{pool, page, groups, width} : Shape{batch, keys, groups, width};
    return d.input(name, type, shape, uniform());
  };
  const int32_t q =
      d.input("q", d.float_type("q"), {batch, queries, heads, head_size}, uniform(-4, 4));
  const int32_t k = cache("k", key_type, head_size);
  const int32_t v =
      cache("v", c.chance("other_value_type", 6) ? d.float_type("v") : key_type, value_size);
  std::vector<int32_t> inputs{q, k, v, kNone, kNone, kNone};
  if (c.chance("has_lengths")) {
    inputs[3] = d.input("lengths", kI32, {batch}, Fill());
    d.p[inputs[3]].strides[0].factor += d.p[inputs[3]].strides[0].factor == 0 ? 1 : 0;
    d.fill_by_launch(inputs[3], [&](size_t launch, sdk::SymbolValues symbols) {
      return [=, count = keys.at(symbols)](int64_t i, Random&) {
        return static_cast<double>(length_of(i, launch, count));
      };
    });
    if (page == 0) {
      spoil_unused_keys(d, k, keys);
      spoil_unused_keys(d, v, keys);
    }
  }
  if (c.chance("has_mask", 4)) {
    inputs[4] = random_mask(d, {batch, heads, queries, keys});
  }
  if (page > 0) {
    inputs[5] = d.input("pages", kI32, {batch, pages}, integers(-1, pool));
  }
  const double scale = c.mostly_first<double>("scale", {1, 0.5, 2, -1, 0}) / std::sqrt(head_size);
  const int64_t window = c.chance("has_window", 3) ? c.size("window", d.size("keys") + 1) : 0;
  const TenonType result = c.chance("other_result_type", 4) ? d.float_type("y") : d.p[q].type;
  d.p.node(TENON_OP_ATTENTION, inputs, {d.output("y", result, {batch, queries, heads, value_size})},
           {{TENON_ATTRIBUTE_SCALE, {.real = scale}},
            {TENON_ATTRIBUTE_CAUSAL, {c.below("causal", 2)}},
            {TENON_ATTRIBUTE_WINDOW, {window}}});
}

}  // namespace tenon::conformance
