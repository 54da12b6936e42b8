// The norms of a layer's heads, with their RoPE and their writes into the cache.
#include <algorithm>

#include "tenon/sdk/gpu/kernels.hpp"

namespace tenon::sdk::gpu {
namespace {

/// A unit holds its columns in registers.
constexpr int64_t kMostColumnsOfUnit = 16;
constexpr int64_t kLanes = 32;

using ChainCode = std::function<std::string(const HeadChain&, const Coordinates&)>;

/// Statements that run the code of the chain that `head` belongs to.
std::string by_chain(Source& source, const HeadsForm& form, const ChainCode& code) {
  std::string all;
  std::string first = "0";
  int64_t heads = 0;
  for (const HeadChain& chain : form.chains) {
    const std::string own = code(chain, {"token", text("(head - ", first, ")"), "column"});
    if (&chain != &form.chains.back()) {
      heads += source.value(chain.norm->inputs[0]).size(1).factor;
      first = source.index(text("end", &chain - form.chains.data()), launch_constant(heads));
      all += text("if (head < ", first, ") ");
    }
    all += text("{\n", own, "\n}", &chain != &form.chains.back() ? " else " : "");
  }
  return all;
}

void define_loads(Source& source, const HeadsForm& form) {
  const auto define = [&](std::string_view result, std::string_view name,
                          std::string_view parameters, const ChainCode& code) {
    source.function(result, name, parameters, by_chain(source, form, code));
  };
  define("void", "load_column",
         "tn_index token, tn_index head, tn_index column, TN_INOUT float loaded[2]",
         [&](const HeadChain& chain, const Coordinates& at) {
           const int32_t weight = chain.norm->input(1);
           return text("float x[1];\nfloat weight[1];\n",
                       load(source, chain.norm->inputs[0], {at}, "x"),
                       weight != kNone ? load(source, weight, {{"column"}}, "weight")
                                       : "weight[0] = 1.0f;\n",
                       "loaded[0] = x[0];\nloaded[1] = weight[0];");
         });
  define("float", "epsilon_of", "tn_index head", [&](const HeadChain& chain, const Coordinates&) {
    return text("return ",
                source.real(text("epsilon", &chain - form.chains.data()),
                            chain.norm->real(TENON_ATTRIBUTE_EPSILON)),
                ";");
  });
  define("bool", "turns", "tn_index head", [](const HeadChain& chain, const Coordinates&) {
    return text("return ", chain.rope != nullptr ? "true" : "false", ";");
  });
  define("tn_long", "target_of", "tn_index token, tn_index head",
         [&](const HeadChain& chain, const Coordinates&) {
           return chain.scatter != nullptr
                      ? return_element(source, chain.scatter->inputs[1], {"token"})
                      : "return 0;";
         });
}

std::string store_code(Source& source, const HeadChain& chain, Coordinates at) {
  std::string code = store_one(source, chain.norm->outputs[0], at, "normed");
  if (chain.rope != nullptr) {
    code += store_one(source, chain.rope->outputs[0], at, "turned");
  }
  if (chain.scatter != nullptr) {
    const int32_t table = chain.scatter->outputs[0];
    const std::string rows =
        source.index(text("v", table, "_rows"), launch_dim(source.value(table).size(0)));
    at[0] = "TN_CAST(tn_index, target)";
    code += text("if (target >= 0 && target < ", rows, ") {\n",
                 store_one(source, table, at, "turned"), "}");
  }
  return code;
}

void add_heads(Plan& plan, const HeadsForm& form, int64_t lanes) {
  const int64_t units = std::max(lanes, plan.target.cube_size(128));
  Source source(plan, "heads", units);
  const Value& x = source.value(form.chains[0].norm->inputs[0]);
  int64_t heads = 0;
  const Node* rope = nullptr;
  for (const HeadChain& chain : form.chains) {
    heads += source.value(chain.norm->inputs[0]).size(1).factor;
    rope = rope != nullptr ? rope : chain.rope;
  }
  source.define("LANES", lanes);
  source.define("HEAD_SIZE", x.size(2).factor);
  source.define("EMULATES_SUBNORMALS", emulates_subnormals(plan) ? 1 : 0);
  source.index("tokens", launch_dim(x.size(0)));
  source.index("heads", launch_constant(heads));
  const std::optional<Rotation> rotation =
      rope != nullptr ? std::optional(Rotation(source.request, *rope)) : std::nullopt;
  source.integer("pairs", launch_constant(rotation ? rotation->pairs : 0));
  source.integer("interleaved", launch_constant(rotation && rotation->interleaved ? 1 : 0));
  if (rope != nullptr) {
    define_angle(source, *rope, "angle_of");
  } else {
    source.include("rotation");
    source.function("float", "angle_of", "tn_index token, tn_index pair", "return 0.0f;");
  }
  define_loads(source, form);
  source.function(
      "void", "store_column",
      "tn_index token, tn_index head, tn_long target, tn_index column, float normed, float turned",
      by_chain(source, form, [&](const HeadChain& chain, const Coordinates& at) {
        return store_code(source, chain, at);
      }));
  source.finish(divided_up(times(launch_dim(x.size(0)), launch_constant(heads)), units / lanes));
}

}  // namespace

Strategies heads_strategies(const Plan& plan, const HeadsForm& form) {
  const int64_t size = plan.value(form.chains[0].norm->inputs[0]).size(2).factor;
  int64_t heads = 0;
  for (const HeadChain& chain : form.chains) {
    heads += plan.largest_count(leading(plan.value(chain.norm->inputs[0])));
  }
  if (!plan.target.runs_hybrid_ops || size == 0 || size % 2 != 0 ||
      size > plan.target.cube_size(kLanes) * kMostColumnsOfUnit || heads >= int64_t{1} << 30) {
    decline("no kernel norms and turns these heads of ", size, " at once");
  }
  // On Vulkan a few heads take as long as one unit's pairs do, so each unit gets fewer.
  const bool spreads = plan.target.dialect == Dialect::Glsl && size > 2 * kLanes &&
                       heads <= plan.target.device.compute_units;
  const int64_t lanes = plan.target.cube_size(spreads ? 2 * kLanes : kLanes);
  return {{{"heads"},
           [form, lanes](Plan& planned, const Schedule&) { add_heads(planned, form, lanes); }}};
}

}  // namespace tenon::sdk::gpu
