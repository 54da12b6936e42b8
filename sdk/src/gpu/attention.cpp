#include "tenon/sdk/gpu/attention.hpp"

#include <algorithm>

namespace tenon::sdk::gpu {
namespace {

/// More than any two positions are apart.
constexpr int64_t kFar = int64_t{1} << 30;
constexpr int64_t kLeastShareKeys = 128;

using enum Attention::Input;

constexpr std::string_view kRowParameters = "tn_index batch, int group, int row, ";
constexpr std::string_view kQueryOfRow = "tn_quotient(row, a.group_heads)";
constexpr std::string_view kHeadOfRow = "group * a.group_heads + tn_modulo(row, a.group_heads)";

void define_visibility(Source& source, const Attention& attention) {
  const Node& node = *attention.node;
  const std::string keys = source.integer("keys", launch_dim(attention.keys));
  source.function(
      "int", "length_of", "tn_index batch",
      node.input(kLengths) == kNone
          ? text("return ", keys, ";")
          : text("int given[1];\n", load(source, node.inputs[kLengths], {{"batch"}}, "given"),
                 "return tn_clamp_to(given[0], ", keys, ");"));
  const int64_t window = node.integer(TENON_ATTRIBUTE_WINDOW);
  const int64_t behind = window > 0 ? std::min(window - 1, kFar) : kFar;
  const int64_t ahead = node.integer(TENON_ATTRIBUTE_CAUSAL) != 0 ? 1 : kFar;
  const std::string position =
      text("return tn_clamp_to(keys - ", source.integer("queries", launch_dim(attention.queries)),
           " + TN_CAST(int, ", kQueryOfRow, ")");
  source.function(
      "int", "first_key", "int keys, int row",
      text(position, " - ", source.integer("behind", launch_constant(behind)), ", keys);"));
  source.function(
      "int", "end_key", "int keys, int row",
      text(position, " + ", source.integer("ahead", launch_constant(ahead)), ", keys);"));
}

void define_cache(Source& source, const Node& node, Attention::Input input, int run) {
  const Value& cache = source.value(node.inputs[input]);
  Run place{{"batch", "key", "group", "column"}, run};
  std::string code;
  if (node.input(kPages) != kNone) {
    const std::string page_size = source.integer("page_size", launch_dim(cache.size(1)));
    code = text("int page[1];\n",
                load(source, node.inputs[kPages],
                     {{"batch", text("tn_quotient(key, ", page_size, ")")}}, "page"));
    place.at[0] =
        text("tn_clamp_to(page[0], ", source.integer("pages", launch_dim(cache.size(0))), " - 1)");
    place.at[1] = text("tn_modulo(key, ", page_size, ")");
  }
  source.function("void", input == kKeys ? "load_key" : "load_value",
                  "tn_index batch, int group, int key, int column, TN_INOUT float values[RUN]",
                  code + load_padded(source, node.inputs[input], place, "values",
                                     input == kKeys ? "KEY_SIZE" : "VALUE_SIZE"));
}

}  // namespace

void add_split_keys(Plan& plan, const Attention& attention, const SplitKernel& kernel,
                    int64_t splits) {
  const int64_t share_bytes = (2 + attention.value_size) * int64_t{sizeof(float)};
  const Place shares =
      splits > 1 ? plan.reserve_scratch(attention.most_tiles(plan, 1) * splits * share_bytes)
                 : Place{};
  const auto started = [&](const std::string& file, Touch touch) {
    Source source(plan, file, kernel.units);
    define_attention(source, attention, kernel.run);
    source.integer("splits", launch_constant(splits));
    source.define("SPLITS_KEYS", splits > 1 ? 1 : 0);
    if (splits > 1) {
      source.address("shares", shares, touch);
    }
    return source;
  };

  Source source = started(kernel.file, Touch::Write);
  source.constant("ROWS", kernel.rows);
  for (const auto& [name, value] : kernel.constants) {
    source.constant(name, value);
  }
  if (kernel.define) {
    kernel.define(source);
  }
  source.finish(times(attention.tiles(kernel.rows), launch_constant(splits)), kernel.shared_bytes);
  if (splits > 1) {
    Source merge = started("attention_merge", Touch::Read);
    const LaunchInteger count = times(attention.tiles(1), launch_constant(attention.value_size));
    merge.index("count", count);
    merge.finish(divided_up(count, kernel.units));
  }
}

Attention::Attention(const Plan& plan, const Node& attention) : node(&attention) {
  if (first_abi_minor(attention) > 0 && !plan.target.applies_caps_and_sinks) {
    decline("the attention kernels take neither sinks nor a soft cap");
  }
  const Value& q = plan.value(node->inputs[kQueries]);
  const Value& v = plan.value(node->inputs[kValues]);
  batches = q.size(0);
  queries = q.size(1);
  keys = v.size(1);
  if (node->input(kPages) != kNone) {
    const Dim pages = plan.value(node->inputs[kPages]).size(1);
    keys = {pages.factor * keys.factor, pages.symbol};
  }
  groups = v.size(2).factor;
  group_heads = q.size(2).factor / groups;
  key_size = q.size(3).factor;
  value_size = v.size(3).factor;
  rows = times(launch_dim(queries), launch_constant(group_heads));
  most_rows = plan.largest_count(std::array{queries, Dim(group_heads)});
  most_keys = plan.request.largest(keys);
  if (std::max({most_rows, most_keys, plan.request.largest(v.size(0))}) >= kFar) {
    decline("attention takes fewer than 2^30 keys, pages and queries of a group's heads");
  }
}

void Attention::check_heads(int64_t most_key_size, int64_t most_value_size) const {
  if (key_size < 1 || key_size > most_key_size || value_size < 1 || value_size > most_value_size) {
    decline("a head must have 1 to ", most_key_size, " key columns and 1 to ", most_value_size,
            " value columns");
  }
}

Strategy split_keys_strategy(const Attention& attention, const SplitKernel& kernel,
                             int64_t usual_splits) {
  const int64_t most = std::max<int64_t>(attention.most_keys / kLeastShareKeys, 1);
  return {{kernel.file, {axis_of("splits", {1, 2, 4, 8, 16, 32, 64}, usual_splits, most)}},
          [=](Plan& plan, const Schedule& schedule) {
            add_split_keys(plan, attention, kernel, schedule[0]);
          }};
}

void define_soft_cap(Source& source, const Attention& attention) {
  const double cap = attention.node->real(TENON_ATTRIBUTE_SOFT_CAP);
  source.function("float", "capped", "float score",
                  cap > 0 ? text("return ", source.real("soft_cap", cap), " * tanhf(score * ",
                                 source.real("inverse_cap", 1 / cap), ");")
                          : "return score;");
}

void define_attention(Source& source, const Attention& attention, int run) {
  const Node& node = *attention.node;
  source.define("KEY_SIZE", attention.key_size);
  source.define("VALUE_SIZE", attention.value_size);
  source.define("RUN", run);
  source.integer("rows", attention.rows);
  source.integer("groups", launch_constant(attention.groups));
  source.integer("group_heads", launch_constant(attention.group_heads));
  source.real("scale", node.real(TENON_ATTRIBUTE_SCALE));
  define_visibility(source, attention);
  define_cache(source, node, kKeys, run);
  define_cache(source, node, kValues, run);

  const Coordinates in_row{"batch", text(kQueryOfRow), text(kHeadOfRow), "column"};
  source.function("void", "load_query",
                  text(kRowParameters, "int column, TN_INOUT float values[RUN]"),
                  load_padded(source, node.inputs[kQueries], {in_row, run}, "values", "KEY_SIZE"));
  source.function(
      "float", "mask_of", text(kRowParameters, "int key"),
      node.input(kMask) == kNone
          ? "return 0.0f;"
          : return_element(source, node.inputs[kMask], {"batch", in_row[2], in_row[1], "key"}));
  define_soft_cap(source, attention);
  source.define("HAS_SINKS", node.input(kSinks) != kNone ? 1 : 0);
  if (node.input(kSinks) != kNone) {
    source.function("float", "sink_of", "int group, int row",
                    return_element(source, node.inputs[kSinks], {in_row[2]}));
  }
  source.function(
      "void", "store_result", text(kRowParameters, "int column, float value"),
      "float one[1];\none[0] = value;\n" + store(source, node.outputs[0], {in_row}, "one"));
}

}  // namespace tenon::sdk::gpu
