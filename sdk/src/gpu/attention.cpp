#include "tenon/sdk/gpu/attention.hpp"

#include <algorithm>
#include <bit>

namespace tenon::sdk::gpu {
namespace {

/// More than any two positions are apart.
constexpr int64_t kFar = int64_t{1} << 30;
constexpr int64_t kLeastShareKeys = 128;
constexpr int64_t kMostCompiledPage = 256;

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
  source.integer("behind", launch_constant(behind));
  source.integer("ahead", launch_constant(ahead));
}

void define_cache(Source& source, const Attention& attention, Attention::Input input, int run) {
  const Node& node = *attention.node;
  const Value& cache = source.value(node.inputs[input]);
  Run place{{"batch", "key", "group", "column"}, run};
  std::string code;
  if (node.input(kPages) != kNone) {
    const std::string page_size = page_size_of(source, attention);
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

/// `tuned`, with the other part at its default schedule.
Strategy with_other_part(Strategy tuned, const Strategy& other, bool other_is_first) {
  tuned.add = [own = tuned.add, other, other_is_first](Plan& plan, const Schedule& schedule) {
    if (other_is_first) {
      plan.add_default({other});
    }
    own(plan, schedule);
    if (!other_is_first) {
      plan.add_default({other});
    }
  };
  return tuned;
}

}  // namespace

Strategies attention_strategies(const Plan& plan, const Node& attention) {
  const auto of_part = [&](Attention::Part part) {
    return plan.target.attention_strategies(plan, Attention(plan, attention, part));
  };
  if (attention.input(kStarts) == kNone) {
    return of_part(Attention::kWhole);
  }
  const Dim queries = plan.value(attention.inputs[kQueries]).size(1);
  const Dim batches = plan.value(attention.inputs[kStarts]).size(0);
  Strategies single = of_part(Attention::kSingleQueries);
  if (queries == batches || single.empty()) {
    return single;
  }
  const Strategies several = of_part(Attention::kSeveralQueries);
  if (several.empty()) {
    return {};
  }
  // The tuner times the largest sizes, so it gets the part that has the work there.
  const bool decodes = plan.request.largest(queries) <= plan.request.largest(batches);
  Strategies both;
  for (const Strategy& tuned : decodes ? single : several) {
    both.push_back(with_other_part(tuned, decodes ? several[0] : single[0], !decodes));
  }
  return both;
}

void add_split_keys(Plan& plan, const Attention& attention, const SplitKernel& kernel,
                    int64_t splits) {
  // Scratch memory has the same number of rows for each sequence.
  splits = attention.part == Attention::kSeveralQueries ? 1 : splits;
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

Attention::Attention(const Plan& plan, const Node& attention, Part computed)
    : node(&attention), part(computed) {
  if (first_abi_minor(attention) > 0 && !plan.target.applies_caps_and_sinks) {
    decline("the attention kernels take neither sinks nor a soft cap");
  }
  if ((part != kWhole || node->integer(TENON_ATTRIBUTE_FP8) != 0) &&
      !plan.target.attends_ragged_and_fp8) {
    decline("the attention kernels take neither ragged queries nor an FP8 cache");
  }
  const Value& q = plan.value(node->inputs[kQueries]);
  const Value& v = plan.value(node->inputs[kValues]);
  batches = part == kWhole ? q.size(0) : plan.value(node->inputs[kStarts]).size(0);
  queries = part == kSingleQueries ? Dim(1) : q.size(1);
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
  const int64_t most_ragged = part != kWhole ? plan.request.largest(batches) : 0;
  if (std::max({most_rows, most_keys, most_ragged, plan.request.largest(v.size(0))}) >= kFar) {
    decline("attention takes fewer than 2^30 keys, pages and queries of a group's heads");
  }
}

// A sequence of several queries has the tiles from its first row's number / tile_rows + its own
// number on. That wastes at most one for each sequence, and a cube finds its own by a search.
LaunchInteger Attention::tiles(int64_t tile_rows) const {
  if (part != kSeveralQueries) {
    return times(launch_count(std::array{batches, Dim(groups)}), divided_up(rows, tile_rows));
  }
  return [*this, tile_rows](SymbolValues symbols) {
    const int64_t sequences = batches.at(symbols);
    const int64_t count = queries.at(symbols);
    return count == sequences || count < 2 ? 0 : (rows(symbols) / tile_rows + sequences) * groups;
  };
}

int64_t Attention::most_tiles(const Plan& plan, int64_t tile_rows) const {
  if (part == kSeveralQueries) {
    return (most_rows / tile_rows + plan.request.largest(batches)) * groups;
  }
  return plan.largest_count(std::array<Dim, 3>{batches, groups, divide_up(most_rows, tile_rows)});
}

void Attention::check_heads(int64_t most_key_size, int64_t most_value_size) const {
  if (key_size < 1 || key_size > most_key_size || value_size < 1 || value_size > most_value_size) {
    decline("a head must have 1 to ", most_key_size, " key columns and 1 to ", most_value_size,
            " value columns");
  }
}

Strategy split_keys_strategy(const Attention& attention, const SplitKernel& kernel,
                             int64_t usual_splits) {
  const int64_t most = attention.part == Attention::kSeveralQueries
                           ? 1
                           : std::max<int64_t>(attention.most_keys / kLeastShareKeys, 1);
  return {{kernel.file, {axis_of("splits", {1, 2, 4, 8, 16, 32, 64}, usual_splits, most)}},
          [=](Plan& plan, const Schedule& schedule) {
            add_split_keys(plan, attention, kernel, schedule[0]);
          }};
}

void define_starts(Source& source, const Attention& attention) {
  source.define("PART", attention.part);
  if (attention.part == Attention::kWhole) {
    source.function("int", "start_of", "int batch", "return 0;");
    return;
  }
  const Node& node = *attention.node;
  const std::string all =
      source.integer("queries", launch_dim(source.value(node.inputs[kQueries]).size(1)));
  const std::string batches = source.integer("batches", launch_dim(attention.batches));
  source.function("int", "start_of", "int batch",
                  text("if (", all, " == ", batches, ") { return batch; }\n",
                       "if (batch >= ", batches, ") { return ", all, "; }\nint given[1];\n",
                       load(source, node.inputs[kStarts], {{"batch"}}, "given"),
                       "return tn_clamp_to(given[0], ", all, ");"));
}

std::string page_size_of(Source& source, const Attention& attention) {
  const int64_t size = source.value(attention.input(kKeys)).size(1).factor;
  return size <= kMostCompiledPage && std::has_single_bit<uint64_t>(size)
             ? text(size)
             : source.integer("page_size", launch_constant(size));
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
  define_starts(source, attention);
  define_cache(source, attention, kKeys, run);
  define_cache(source, attention, kValues, run);

  const Coordinates in_row{attention.part == Attention::kWhole ? "batch" : "0", text(kQueryOfRow),
                           text(kHeadOfRow), "column"};
  source.function("void", "load_query",
                  text(kRowParameters, "int column, TN_INOUT float values[RUN]"),
                  load_padded(source, node.inputs[kQueries], {in_row, run}, "values", "KEY_SIZE"));
  source.function(
      "float", "mask_of", text(kRowParameters, "int key"),
      node.input(kMask) == kNone
          ? "return 0.0f;"
          : return_element(source, node.inputs[kMask], {in_row[0], in_row[2], in_row[1], "key"}));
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
