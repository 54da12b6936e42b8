#include "tenon/sdk/gpu/windows.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int64_t kMostImageSize = int64_t{1} << 30;
constexpr int64_t kOctet = 8;
constexpr std::array<std::string_view, kMostSpatialAxes> kAxisNames{"z", "y", "x"};
constexpr std::array<std::string_view, kMostSpatialAxes> kAxisMacros{"Z", "Y", "X"};

/// The coordinates in an image of the Point `at`, and of a channel.
Coordinates at_point(const Value& image, const std::string& channel) {
  Coordinates at{"at.batch"};
  for (const std::string_view axis : std::span(kAxisNames).last(image.rank() - 2)) {
    at.push_back(text("at.", axis));
  }
  at.push_back(channel);
  return at;
}

/// A dispatch in which each of `count` units runs this code, whose number is `run`.
void finish_runs(Source& source, int64_t units, const LaunchInteger& count,
                 const std::string& code) {
  source.index("count", count);
  source.function("void", "compute_run", "tn_index run", code);
  source.finish(divided_up(count, units));
}

/// A dense copy in which each `channels` neighbours along the last axis are padded to whole octets.
int32_t copy_in_octets(Plan& plan, int32_t value, int64_t channels) {
  const int64_t padded = round_up(channels, kOctet);
  std::vector<Dim> shape = plan.value(value).shape;
  shape.back() = shape.back().factor / channels * padded;
  const int32_t copy = plan.add_scratch_value(plan.value(value).type, shape);
  const int64_t units = plan.target.cube_size(256);
  Source source(plan, "elements", units);
  const Run run{split_index(source, "element", "run * 8", shape), kOctet};
  const std::string given = source.index("channels", launch_constant(channels));
  const std::string wide = source.index("padded", launch_constant(padded));
  Coordinates from = run.at;
  from.back() = text("tn_quotient(", run.at.back(), ", ", wide, ") * ", given, " + channel");
  finish_runs(source, units, divided_up(launch_count(shape), kOctet),
              text("float values[8];\nTN_UNROLL for (int i = 0; i < 8; ++i) {\n",
                   "const tn_index channel = tn_modulo(", run.at.back(), ", ", wide, ") + i;\n",
                   "float one[1];\none[0] = 0.0f;\nif (channel < ", given, ") {\n",
                   load(source, value, {from}, "one"), "}\nvalues[i] = one[0];\n}\n",
                   store(source, copy, run, "values")));
  return copy;
}

/// Defines Results, results_of and store_results, for the form's own results.
void define_results(Source& source, const Windows& windows, int width) {
  const Node* after = windows.form.after;
  std::vector<int32_t> values{windows.output};
  std::vector<int32_t> stored = values;
  if (after != nullptr) {
    values.insert(values.end(), after->inputs.begin(), after->inputs.end());
    values.insert(values.end(), after->outputs.begin(), after->outputs.end());
    stored.insert(stored.end(), after->outputs.begin(), after->outputs.end());
  }
  std::erase_if(stored, [&](int32_t value) { return source.value(value).internal(); });
  const std::vector<Value> unmerged = source.request.values;
  if (after == nullptr || !after->expression.uses(TENON_IR_COORDINATE)) {
    merge_axes(source.request, values, source.value(windows.output).rank() - 1);
  }
  const Run run = run_in_row(source, windows.output, "row", "column", width);
  Held held{.arrays = {{windows.output, "sums"}}};
  std::string computing = after != nullptr ? evaluate_map(source, *after, run, held) : "";
  std::string members = "int unused[4];\n";  // NVRTC may hang on a struct of 12 bytes
  std::string storing;
  computing += "Results results;\n";
  for (const int32_t value : stored) {
    const std::string member = text("v", value);
    members += declare(source.value(value).type, member, width);
    computing += text("TN_UNROLL for (int i = 0; i < RUN_WIDTH; ++i) {\nresults.", member,
                      "[i] = ", held.arrays.at(value), "[i];\n}\n");
    storing += store(source, value, run, "results." + member);
  }
  source.define("RUN_WIDTH", width);
  source.append(text("TN_STRUCT(Results) {\n", members, "};\n"));
  source.function("Results", "results_of", "tn_index row, int column, tn_term sums[RUN_WIDTH]",
                  computing + "return results;");
  source.function("void", "store_results", "int split, tn_index row, int column, Results results",
                  storing);
  source.request.values = unmerged;
}

/// Defines `void load_x(Point at, int channel, tn_term values[LOAD_WIDTH])`, which is not asked
/// outside of the input, and `tn_term outside(int unused)`.
void define_input(Source& source, const Windows& windows, int width) {
  const Node& node = *windows.form.anchors[0];
  source.define("LOAD_WIDTH", width);
  source.function("void", "load_x", "Point at, int channel, TN_INOUT tn_term values[LOAD_WIDTH]",
                  load(source, windows.input,
                       {at_point(source.value(windows.input), "channel"), width}, "values"));
  source.function("tn_term", "outside", "int unused",
                  node.input(2) != kNone ? return_element(source, node.inputs[2], {})
                  : node.integer(TENON_ATTRIBUTE_REDUCTION) == TENON_REDUCE_MAXIMUM
                      ? "return TN_MINUS_INFINITY;"
                      : "return TN_CAST(tn_term, 0);");
}

void add_depthwise(Plan& plan, const Windows& windows, int64_t pixels, int widest) {
  const Node& node = *windows.form.anchors[0];
  const int64_t units = plan.target.cube_size(128);
  const int width = run_width(plan.request, windows.groups, widest);
  Source source(plan, "depthwise", units);
  define_windows(source, windows);
  define_input(source, windows, width);
  source.define("PIXELS", pixels);
  source.define("MAY_BE_SUBNORMAL", plan.value(windows.input).type != TENON_TYPE_F16 ? 1 : 0);
  source.define("WEIGHS", windows.weights != kNone ? 1 : 0);
  source.define("KEEPS_GREATEST",
                node.integer(TENON_ATTRIBUTE_REDUCTION) == TENON_REDUCE_MAXIMUM ? 1 : 0);
  if (windows.weights != kNone) {
    Value& weights = source.request.values[windows.weights];
    weights.shape = {weights.shape[2], weights.shape[0]};
    weights.strides = {weights.strides[2], weights.strides[0]};
    source.function("void", "load_weights",
                    "int tap, int channel, TN_INOUT tn_term values[LOAD_WIDTH]",
                    load(source, windows.weights, {{"tap", "channel"}, width}, "values"));
  }
  define_results(source, windows, width);
  const Value& y = plan.value(windows.output);
  const LaunchInteger spans = divided_up(launch_dim(y.size(-2)), pixels);
  const LaunchInteger count =
      times(times(launch_count(leading(y, 2)), spans), launch_constant(windows.groups / width));
  source.index("spans", spans);
  source.index("count", count);
  source.finish(divided_up(count, units));
}

Strategy depthwise_strategy(const Plan& plan, const Windows& windows) {
  // A unit holds the input of its neighbouring windows in registers, if they overlap and are many.
  constexpr int64_t kMostHeldReach = 16;
  const Sweep& last = windows.window.sweeps.back();
  const bool shares = last.dilation == 1 && last.stride < last.taps && last.taps <= kMostHeldReach;
  const int64_t runs = windows.most_rows * windows.groups / 4;
  const int64_t filling = int64_t{plan.target.device.compute_units} * 1024;
  const int64_t usual = runs >= 4 * filling ? 4 : runs >= filling ? 2 : 1;
  const bool narrow = type_bytes(plan.value(windows.input).type) < 4;
  return {
      {"depthwise",
       {axis_of("pixels", {1, 2, 4, 8}, usual, shares ? 8 : 1),
        axis_of("vector_width", {2, 4, 8}, narrow && runs >= filling && last.taps <= 3 ? 8 : 4)}},
      [windows](Plan& planned, const Schedule& schedule) {
        add_depthwise(planned, windows, schedule[0], static_cast<int>(schedule[1]));
      }};
}

void add_tiled_convolution(Plan& plan, const Windows& windows, int64_t side, int64_t splits) {
  constexpr int64_t kStepDepth = 16;
  const WindowTiles tiles(plan, windows, side, side, splits);
  Source source(plan, "convolution_tiled", side * side / 16);
  tiles.define(source, 4);
  const int width = run_width(plan.request, windows.channels, 4);
  define_input(source, windows, width);
  source.function(
      "void", "load_weights",
      "int group, int number, int tap, int channel, TN_INOUT tn_term values[LOAD_WIDTH]",
      load(source, windows.weights, {{"group", "number", "tap", "channel"}, width}, "values"));
  tiles.finish(source, 2 * kStepDepth * (side + 4) * 4);
}

}  // namespace

Windows::Windows(const Plan& plan, EpilogueForm epilogue)
    : form(std::move(epilogue)),
      window(Window::of(plan.request, *form.anchors[0])),
      input(form.anchors[0]->inputs[0]),
      weights(form.anchors[0]->input(1)),
      output(form.anchors[0]->outputs[0]),
      groups(plan.value(input).size(-1).factor),
      rows(launch_count(leading(plan.value(output)))),
      most_rows(plan.largest_count(leading(plan.value(output)))) {
  if (weights != kNone) {
    groups = plan.value(weights).size(0).factor;
    filters = plan.value(weights).size(1).factor;
    channels = plan.value(weights).size(3).factor;
  }
  int64_t largest = std::max({window.taps() * round_up(channels, kOctet), groups * filters,
                              groups * round_up(channels, kOctet)});
  for (int axis = 1; const Sweep& s : window.sweeps) {
    largest =
        std::max({largest, plan.request.largest(plan.value(input).size(axis)),
                  plan.request.largest(plan.value(output).size(axis)) * s.stride + s.reach()});
    ++axis;
  }
  if (largest >= kMostImageSize) {
    decline("the windows of an axis, the filters and their depth must each be under 2^30");
  }
}

TenonType Windows::half_type(const Plan& plan) const {
  const TenonType type = plan.value(input).type;
  const bool halves = type == TENON_TYPE_F16 || type == TENON_TYPE_BF16;
  return halves && plan.value(weights).type == type && channels > 0 ? type
                                                                    : TenonType{TENON_TYPE_NONE};
}

Windows Windows::in_octets(Plan& plan) const {
  Windows aligned = *this;
  const auto suits = [&](int32_t value) {
    return channels % kOctet == 0 && dense_row_alignment(plan.request, plan.value(value)) >= 16;
  };
  if (!suits(input)) {
    aligned.input = copy_in_octets(plan, input, channels);
  }
  if (!suits(weights) || (window.taps() > 1 && plan.value(weights).stride(2) != Dim(channels))) {
    aligned.weights = copy_in_octets(plan, weights, channels);
  }
  aligned.channels = round_up(channels, kOctet);
  return aligned;
}

void define_windows(Source& source, const Windows& windows) {
  const auto count = static_cast<int>(windows.window.sweeps.size());
  source.define("AXES", count);
  source.define("tn_term", held_type(source.value(windows.output).type));
  for (int place = 0; place < kMostSpatialAxes; ++place) {
    const int axis = place + count - kMostSpatialAxes;
    const Sweep s = axis < 0 ? Sweep{} : windows.window.sweeps[axis];
    source.define(text("TAPS_", kAxisMacros[place]), s.taps);
    source.define(text("STRIDE_", kAxisMacros[place]), s.stride);
    source.define(text("DILATION_", kAxisMacros[place]), s.dilation);
    if (axis >= 0) {
      const std::string_view name = kAxisNames[place];
      source.integer(text("padding_", name), launch_constant(s.padding));
      source.integer(text("size_", name), launch_dim(source.value(windows.input).size(1 + axis)));
      source.integer(text("results_", name),
                     launch_dim(source.value(windows.output).size(1 + axis)));
    }
  }
  source.index("rows", windows.rows);
  source.integer("groups", launch_constant(windows.groups));
  source.integer("filters", launch_constant(windows.filters));
  source.integer("channels", launch_constant(windows.channels));
  source.integer("depth", launch_constant(windows.depth()));
  source.append_file("window");
}

void define_octets(Source& source, const Windows& windows) {
  source.address("x", source.plan.place(windows.input), Touch::Read);
  source.address("weights", source.plan.place(windows.weights), Touch::Read);
  source.index("group_stride", launch_dim(source.value(windows.weights).stride(0)));
  source.index("filter_stride", launch_dim(source.value(windows.weights).stride(1)));
  source.function(
      "tn_index", "offset_of", "Point at",
      text("return ", offset_of(source, windows.input, at_point(source.value(windows.input), "0")),
           ";"));
}

WindowTiles::WindowTiles(Plan& plan, const Windows& windows, int64_t rows, int64_t filters,
                         int64_t splits)
    : windows_(windows), rows_(rows), filters_(filters), splits_(splits) {
  if (splits > 1) {
    if (count(windows, rows, filters) > plan.target.device.compute_units) {
      decline("these tiles fill the device without a split of their depth");
    }
    parts_ = plan.add_scratch_value(compute_type(plan.value(windows.output).type),
                                    {splits, windows.most_rows, windows.groups * windows.filters});
  }
}

int64_t WindowTiles::count(const Windows& windows, int64_t rows, int64_t filters) {
  return divide_up(windows.most_rows, rows) * divide_up(windows.filters, filters) * windows.groups;
}

int64_t WindowTiles::usual_splits(const Plan& plan, const Windows& windows, int64_t rows,
                                  int64_t filters, int64_t least_depth) {
  constexpr int64_t kMostSplits = 16;
  int64_t splits = 1;
  while (splits < kMostSplits && windows.depth() >= 2 * splits * least_depth &&
         2 * splits * count(windows, rows, filters) <= plan.target.device.compute_units * 3 / 2) {
    splits *= 2;
  }
  return splits;
}

void WindowTiles::define(Source& source, int widest) const {
  define_windows(source, windows_);
  source.define("TILE_ROWS", rows_);
  source.define("TILE_FILTERS", filters_);
  source.integer("splits", launch_constant(splits_));
  source.append_file("window_tile");
  const int width = run_width(source.request, windows_.filters, widest);
  if (parts_ == kNone) {
    define_results(source, windows_, width);
    return;
  }
  source.define("RUN_WIDTH", width);
  source.append("TN_STRUCT(Results) {\ntn_term sums[RUN_WIDTH];\n};\n");
  source.function("Results", "results_of", "tn_index row, int column, tn_term sums[RUN_WIDTH]",
                  "Results results;\nTN_UNROLL for (int i = 0; i < RUN_WIDTH; ++i) {\n"
                  "results.sums[i] = sums[i];\n}\nreturn results;");
  source.function("void", "store_results", "int split, tn_index row, int column, Results results",
                  store(source, parts_, {{"split", "row", "column"}, width}, "results.sums"));
}

void WindowTiles::finish(Source& source, int64_t shared_bytes) const {
  const int64_t across = divide_up(windows_.filters, filters_) * windows_.groups * splits_;
  source.finish(times(divided_up(windows_.rows, rows_), launch_constant(across)), shared_bytes);
  if (parts_ == kNone) {
    return;
  }
  Plan& plan = source.plan;
  const int64_t columns = windows_.groups * windows_.filters;
  const int width = run_width(plan.request, columns, 4);
  const int64_t units = plan.target.cube_size(128);
  Source joining(plan, "join_windows", units);
  joining.define("tn_term", held_type(plan.value(parts_).type));
  joining.constant("SPLITS", splits_);
  joining.index("runs", launch_constant(columns / width));
  define_results(joining, windows_, width);
  joining.function("void", "load_part",
                   "int split, tn_index row, int column, TN_INOUT tn_term sums[RUN_WIDTH]",
                   load(joining, parts_, {{"split", "row", "column"}, width}, "sums"));
  const LaunchInteger count = times(windows_.rows, launch_constant(columns / width));
  joining.index("count", count);
  joining.finish(divided_up(count, units));
}

Strategy tiled_convolution_strategy(const Plan& plan, const Windows& windows) {
  const int64_t widest = plan.target.cube_size(256) == 256 ? 64 : 32;
  const bool fills =
      WindowTiles::count(windows, widest, widest) >= plan.target.device.compute_units;
  const int64_t side = fills && windows.filters > 32 ? widest : 32;
  return {{"convolution_tiled",
           {axis_of("tile", {32, 64}, side, widest),
            axis_of("splits", {1, 2, 4, 8, 16},
                    WindowTiles::usual_splits(plan, windows, side, side, 128))}},
          [windows](Plan& planned, const Schedule& schedule) {
            add_tiled_convolution(planned, windows, schedule[0], schedule[1]);
          }};
}

Strategies Target::convolution_strategies(const Plan& plan, const Windows& windows) const {
  return {tiled_convolution_strategy(plan, windows)};
}

Strategies window_strategies(const Plan& plan, const EpilogueForm& form) {
  const Windows windows(plan, form);
  Strategies all = is_depthwise(plan.request, *form.anchors[0])
                       ? Strategies{depthwise_strategy(plan, windows)}
                       : plan.target.convolution_strategies(plan, windows);
  for (size_t i = windows.repays_tuning() ? 1 : 0; i < all.size(); ++i) {
    fix_schedule(all[i].candidate);
  }
  return all;
}

}  // namespace tenon::sdk::gpu
