// CAUSAL_CONVOLUTION and LINEAR_ATTENTION.
#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

/// A unit holds its weights, or its columns of a state, in registers.
constexpr int64_t kMostTaps = 32;
constexpr int64_t kMostStateColumns = 32;
constexpr int64_t kLeastSpanTokens = 8;
/// What a cube keeps in shared memory at a time: tokens, and the values of all their keys.
constexpr int64_t kMostStageTokens = 8;
constexpr int64_t kMostStageValues = 1024;
constexpr int64_t kLeastTunedState = 1 << 17;

/// "tn_index first, tn_index second"
std::string index_parameters(const Coordinates& names) {
  std::string list;
  for (const std::string& name : names) {
    list += text(list.empty() ? "" : ", ", "tn_index ", name);
  }
  return list;
}

/// These two define a function that moves one element, whose coordinates are its parameters.
void define_getter(Source& source, std::string_view name, int32_t value, const Coordinates& at) {
  source.function("float", name, index_parameters(at), return_element(source, value, at));
}

void define_setter(Source& source, std::string_view name, int32_t value, const Coordinates& at) {
  source.function("void", name, index_parameters(at) + ", float value",
                  store_one(source, value, at, "value"));
}

/// The node's input `sources` is followed by its targets.
void define_sequences(Source& source, const Node& node, size_t sources) {
  source.index("tokens", launch_dim(source.value(node.inputs[0]).size(1)));
  const std::string slots =
      source.index("state_slots", launch_dim(source.value(node.outputs[1]).size(0)));
  for (const size_t input : {sources, sources + 1}) {
    source.function("tn_index", input == sources ? "source_of" : "target_of", "tn_index sequence",
                    text("int slot[1];\n", load(source, node.inputs[input], {{"sequence"}}, "slot"),
                         "return slot[0] >= 0 && slot[0] < ", slots, " ? slot[0] : -1;"));
  }
}

void add_causal_convolution(Plan& plan, const EpilogueForm& form) {
  const Node& node = *form.anchors[0];
  const int64_t units = plan.target.cube_size(128);
  Source source(plan, "causal_convolution", units);
  const Value& x = source.value(node.inputs[0]);
  // Only the first span reaches back into the state, so its unit may also write that.
  const int64_t span = std::max(source.value(node.outputs[1]).size(1).factor, kLeastSpanTokens);
  const LaunchInteger spans = [span, tokens = x.size(1)](SymbolValues symbols) {
    return std::max<int64_t>(divide_up(tokens.at(symbols), span), 1);
  };
  const LaunchInteger count = times(launch_count(std::array{x.size(0), x.size(2)}), spans);
  source.constant("TAPS", source.value(node.inputs[1]).size(1).factor);
  const int64_t taps = std::max<int64_t>(source.value(node.inputs[1]).size(1).factor, 1);
  source.define("AT_ONCE", std::clamp<int64_t>(source.request.largest(x.size(1)), 1,
                                               std::min(kLeastSpanTokens, kMostTaps / taps)));
  source.index("dilation", launch_constant(node.integer(TENON_ATTRIBUTE_DILATION)));
  source.index("channels", launch_dim(x.size(2)));
  source.index("span", launch_constant(span));
  source.index("spans", spans);
  source.index("count", count);
  define_sequences(source, node, 2);
  define_getter(source, "load_x", node.inputs[0], {"sequence", "token", "channel"});
  define_getter(source, "load_weight", node.inputs[1], {"channel", "tap"});
  define_getter(source, "load_state", node.outputs[1], {"slot", "row", "channel"});
  const Coordinates in_y{"sequence", "token", "channel"};
  source.function("void", "store_y", index_parameters(in_y) + ", float value",
                  finish_element(source, form, in_y, {"value"}));
  define_setter(source, "store_state", node.outputs[1], {"slot", "row", "channel"});
  source.finish(divided_up(count, units));
}

}  // namespace

Coordinates define_linear_attention(Source& source, const Node& node, int width) {
  const Value& q = source.value(node.inputs[0]);
  const Value& v = source.value(node.inputs[2]);
  const int32_t state = node.outputs[1];
  source.define("KEY_SIZE", q.size(3).factor);
  source.define("WIDTH", width);
  source.index("heads", launch_dim(v.size(2)));
  source.index("value_size", launch_dim(v.size(3)));
  define_sequences(source, node, 4);

  const int64_t groups = q.size(2).factor;
  const std::string group =
      node.integer(TENON_ATTRIBUTE_INTERLEAVED) != 0
          ? text("tn_modulo(head, ", source.index("groups", launch_constant(groups)), ")")
          : text("tn_quotient(head, ",
                 source.index("group_heads", launch_constant(v.size(2).factor / groups)), ")");
  const Coordinates gate{"sequence", "token", "head"};
  constexpr std::string_view kRun = ", int column, TN_INOUT float values[WIDTH]";
  for (const size_t input : {0, 1}) {
    source.function(
        "void", input == 0 ? "load_query" : "load_key", text(index_parameters(gate), kRun),
        load_padded(source, node.inputs[input], {{"sequence", "token", group, "column"}, width},
                    "values", "KEY_SIZE"));
  }
  const Run in_state{{"slot", "head", "row", "column"}, width};
  const std::string state_parameters = text(index_parameters({"slot", "head", "row"}), kRun);
  source.function("void", "load_state", state_parameters,
                  load_padded(source, state, in_state, "values", "KEY_SIZE"));
  source.function("void", "store_state", state_parameters,
                  store(source, state, in_state, "values"));
  define_getter(source, "load_value", node.inputs[2], {"sequence", "token", "head", "row"});
  define_setter(source, "store_y", node.outputs[0], {"sequence", "token", "head", "row"});
  define_getter(source, "load_log_decay", node.inputs[3], gate);
  source.define("CORRECTS", node.input(6) != kNone ? 1 : 0);
  if (node.input(6) != kNone) {
    define_getter(source, "load_beta", node.inputs[6], gate);
  }
  return {"sequence", "token", group};
}

namespace {

void add_linear_attention(Plan& plan, const Node& node, int64_t lanes) {
  const int64_t units = std::max(lanes, plan.target.cube_size(128));
  Source source(plan, "linear_attention", units);
  const Value& v = source.value(node.inputs[2]);
  const Value& q = source.value(node.inputs[0]);
  const LaunchInteger head_cubes = divided_up(launch_dim(v.size(3)), units / lanes);
  const int64_t padded = round_up(q.size(3).factor, 4 * lanes);
  const int64_t stage_tokens =
      std::max<int64_t>(std::min({kMostStageTokens, kMostStageValues / padded,
                                  source.request.largest(q.size(1)), units}),
                        1);
  source.define("CUBE_UNITS", units);  // GLSL assigns no array whose size depends on UNITS
  source.define("STAGE_TOKENS", stage_tokens);
  source.define("LANES", lanes);
  source.index("head_cubes", head_cubes);
  define_linear_attention(source, node, run_width(source.request, q.size(3), 4));
  const int64_t shared_floats = round_up(stage_tokens * (2 * padded + units / lanes + 2), 4);
  source.finish(times(launch_count(std::array{v.size(0), v.size(2)}), head_cubes),
                shared_floats * int64_t{sizeof(float)});
}

/// Sizes that meet in no operand may still need more bits than a kernel's indices have.
void check_items(const Plan& plan, std::span<const Dim> sizes) {
  if (plan.largest_count(sizes) >= int64_t{1} << 30) {
    decline("a recurrence takes fewer than 2^30 values at each token");
  }
}

}  // namespace

Strategies causal_convolution_strategies(const Plan& plan, const EpilogueForm& form) {
  const Node& node = *form.anchors[0];
  const Value& x = plan.value(node.inputs[0]);
  if (plan.value(node.inputs[1]).size(1).factor > kMostTaps) {
    decline("a convolution may have at most ", kMostTaps, " taps");
  }
  check_items(plan, std::array{x.size(0), x.size(2)});
  return {{{"causal_convolution"},
           [form](Plan& planned, const Schedule&) { add_causal_convolution(planned, form); }}};
}

Strategies stepwise_strategies(const Plan& plan, const Node& node) {
  const Value& v = plan.value(node.inputs[2]);
  const int64_t key_size = plan.value(node.inputs[0]).size(3).factor;
  const int64_t most_lanes = plan.target.cube_size(32);
  if (key_size < 1 || key_size > most_lanes * kMostStateColumns) {
    decline("linear attention takes keys of 1 to ", most_lanes * kMostStateColumns, " values");
  }
  check_items(plan, std::array{v.size(0), v.size(2), v.size(3)});
  std::vector<int64_t> lanes;
  for (int64_t count = std::min<int64_t>(4, most_lanes); count <= most_lanes; count *= 2) {
    if (count * kMostStateColumns >= key_size) {
      lanes.push_back(count);
    }
  }
  Candidate candidate{"linear_attention", {axis_of("lanes", lanes, key_size / 16)}};
  if (plan.largest_count(std::array{v.size(2), v.size(3), Dim(key_size)}) < kLeastTunedState) {
    fix_schedule(candidate);
  }
  return {{candidate, [&node](Plan& planned, const Schedule& schedule) {
             add_linear_attention(planned, node, schedule[0]);
           }}};
}

}  // namespace tenon::sdk::gpu
