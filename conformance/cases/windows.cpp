// CONVOLUTION and POOL.
#include "cases/cases.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::conformance {
namespace {

constexpr sdk::Sweep kSame{.taps = 3, .padding = 1};

struct Sliding {
  int64_t channels = 16;  // of a group
  int64_t filters = 24;   // of a group
  int64_t groups = 1;
  Shape input{2, 9, 11};  // the batch and the spatial sizes
  std::vector<sdk::Sweep> sweeps{kSame, kSame};
  Shape sizes{};  // of the result; by default those of the same padding on both sides
  TenonType type = kF32;
  View view = View::Dense;
  bool fused = false;  // a bias, a residual and ReLU follow
  bool filled = false;
  int64_t pool = 0;  // its reduction
  Fill fill{};

  Shape result_shape() const {
    Shape shape{input[0]};
    for (size_t axis = 1; const sdk::Sweep& s : sweeps) {
      shape.push_back(sizes.empty()
                          ? (input[axis].factor + 2 * s.padding - s.reach()) / s.stride + 1
                          : sizes[axis - 1]);
      ++axis;
    }
    shape.emplace_back(groups * filters);
    return shape;
  }

  int32_t weights(Problem& p, int64_t taps, const Fill& numbers) const {
    const int32_t value = p.input(type, {groups, filters, taps, channels}, numbers);
    if (filters == 1 && channels == 1 && view == View::Dense) {
      p[value].strides = {1, 1, groups, 1};  // as the core lays them out
    }
    return p.with_role(value, TENON_ROLE_CONSTANT);
  }

  void add(Problem& p) const {
    const bool whole = type == TENON_TYPE_I8;
    const Fill numbers = whole ? integers(-128, 127) : uniform();
    Shape from = input;
    from.emplace_back(groups * channels);
    const Shape to = result_shape();
    const TenonType sums = whole ? kI32 : kF32;
    const View written = view == View::Reversed || view == View::Broadcast ? View::Dense : view;
    const int32_t x = p.input(type, from, fill ? fill : numbers, view);
    const int32_t y = fused ? p.internal(to, sums) : p.output(whole ? kI32 : type, to, written);
    const sdk::Window window{sweeps};
    sdk::Attributes attributes = window.attributes();
    if (pool != 0) {
      attributes[TENON_ATTRIBUTE_REDUCTION] = {pool};
      p.node(TENON_OP_POOL, {x}, {y}, attributes);
    } else {
      p.node(TENON_OP_CONVOLUTION,
             {x, weights(p, window.taps(), numbers),
              filled ? p.input(type, {}, constant(-77)) : kNone},
             {y}, attributes);
    }
    if (fused) {
      const TenonType real = whole ? kF32 : type;
      p.map({y, p.input(real, to, uniform(), View::Repeated), p.input(real, to, uniform(), view)},
            {p.output(real, to, written)}, [](auto& b, const Terms& in) {
              return Terms{maximum(cast(in[0], kF32) + in[1] + in[2], b.real(0))};
            });
    }
  }
};

using Named = std::vector<std::pair<std::string, Sliding>>;

/// Ways in which windows lie, for every kind of op.
Named placements() {
  const sdk::Sweep halving{3, 2, 1, 1};
  return {
      {"same", {}},
      {"fused", {.fused = true}},
      {"one_axis", {.input{3, 70}, .sweeps{{7, 1, 3, 9}}}},
      {"three_axes", {.input{2, 4, 5, 6}, .sweeps{{2}, halving, kSame}}},
      {"strided", {.input{1, 17, 14}, .sweeps{halving, halving}}},
      {"dilated", {.sweeps{{3, 1, 2, 2}, {2, 3, 3, 0}}}},
      {"seven_taps", {.input{1, 9, 13}, .sweeps{{7, 1, 1, 3}, {7, 1, 1, 3}}}},
      {"past_both_sides", {.sweeps{{2, 1, 1, 3}, {3, 2, 1, -2}}, .sizes{15, 7}}},
      {"one_pixel", {.input{1, 1, 1}}},
      {"no_images", {.input{0, 5, 5}}},
      {"no_pixels", {.input{2, 0, 5}, .sizes{2, 5}}},
  };
}

Named dense_shapes() {
  const sdk::Sweep stem{7, 2, 1, 3};
  return {
      {"stem",
       {.channels = 3, .filters = 64, .input{2, 21, 20}, .sweeps{stem, stem}, .fused = true}},
      {"one_tap", {.channels = 72, .filters = 200, .sweeps{{}, {}}, .fused = true}},
      {"one_tap/strided", {.channels = 64, .filters = 40, .sweeps{{1, 2}, {1, 2}}}},
      {"odd_channels", {.channels = 13, .filters = 7}},
      {"one_filter", {.channels = 32, .filters = 1}},
      {"deep", {.channels = 320, .filters = 136, .input{1, 5, 7}, .fused = true}},
      {"many_tiles", {.channels = 64, .filters = 264, .input{2, 12, 13}, .fused = true}},
      {"groups", {.channels = 8, .filters = 16, .groups = 3, .fused = true}},
      {"two_filters_a_channel", {.channels = 1, .filters = 2, .groups = 5}},
  };
}

void add_kind(Catalog& catalog, const std::string& kind, const Named& variants,
              const std::function<void(Sliding&)>& change) {
  for (auto [name, sliding] : variants) {
    change(sliding);
    catalog.problem(Profile::Vision, text("vision/", kind, "/", name),
                    [sliding](Problem& p) { sliding.add(p); });
  }
}

/// With every placement, view and symbolic size.
void add_whole_kind(Catalog& catalog, const std::string& kind,
                    const std::function<void(Sliding&)>& change) {
  Named variants = placements();
  for (const View view : kInputViews) {
    variants.push_back({text("view/", name_of(view)), {.view = view, .fused = true}});
  }
  add_kind(catalog, kind, variants, change);
  catalog.problem(Profile::Vision, text("vision/", kind, "/symbolic_batch"), [=](Problem& p) {
    Sliding sliding{.input{p.symbol({1, 9}, {9, 1, 4}), 5, 6}, .fused = true};
    change(sliding);
    sliding.add(p);
  });
  catalog.problem(Profile::Vision, text("vision/", kind, "/symbolic_length"), [=](Problem& p) {
    const sdk::Dim length = p.symbol({1, 400}, {400, 1, 77});
    Sliding sliding{
        .input{2, length}, .sweeps{{5, 2, 1, 2}}, .sizes{p.symbol({1, 200}, {200, 1, 39})}};
    change(sliding);
    sliding.add(p);
  });
}

std::function<void(Sliding&)> by_channel(TenonType type, int64_t channels, int64_t pool = 0) {
  return [=](Sliding& s) {
    s.channels = s.filters = 1;
    s.groups = channels;
    s.type = type;
    s.pool = pool;
    s.filled = type == TENON_TYPE_I8;
  };
}

}  // namespace

void add_window_cases(Catalog& catalog) {
  for (const TenonType type : {kF32, kF16, kBf16, TenonType{TENON_TYPE_I8}}) {
    const auto typed = [type](Sliding& s) {
      s.type = type;
      s.filled = type == TENON_TYPE_I8 && s.fused;
    };
    const std::string dense = text("convolution/", type_name(type));
    const std::string depthwise = text("depthwise/", type_name(type));
    const Named few{{"same", {}}, {"fused", {.fused = true}}};
    if (type == kF32 || type == kF16) {
      add_whole_kind(catalog, dense, typed);
      add_whole_kind(catalog, depthwise, by_channel(type, 40));
    } else {
      add_kind(catalog, dense, type == kBf16 ? few : placements(), typed);
      add_kind(catalog, depthwise, few, by_channel(type, 40));
    }
    add_kind(catalog, dense, dense_shapes(), typed);
    add_kind(catalog, depthwise + "/odd_channels", few, by_channel(type, 7));
  }
  add_whole_kind(catalog, "pool/maximum", by_channel(kF32, 24, TENON_REDUCE_MAXIMUM));
  add_kind(catalog, "pool/sum", placements(), by_channel(kF16, 19, TENON_REDUCE_SUM));
  // A value that is not finite reaches only the windows that hold it.
  const auto spoiled = [](int64_t element, Random& random) {
    return element == 700 ? kNan : element == 1500 ? kInfinity : uniform()(element, random);
  };
  const Named not_finite{{"not_finite", {.fill = spoiled}}};
  add_kind(catalog, "convolution/f32", not_finite, [](Sliding&) {});
  add_kind(catalog, "convolution/f16", not_finite, [](Sliding& s) { s.type = kF16; });
  add_kind(catalog, "depthwise/f32", not_finite, by_channel(kF32, 16));
  add_kind(catalog, "pool/maximum", not_finite, by_channel(kF32, 16, TENON_REDUCE_MAXIMUM));
}

}  // namespace tenon::conformance
