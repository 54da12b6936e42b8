#include "tenon/sdk/gpu/plan.hpp"

#include <algorithm>

#include "tenon/abi/program.h"
#include "tenon/sdk/gpu/attention.hpp"
#include "tenon/sdk/gpu/experts.hpp"
#include "tenon/sdk/gpu/product.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"
#include "tenon/sdk/gpu/windows.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int64_t kPlaceAlignment = 256;
constexpr int64_t kSaturated = int64_t{1} << 55;

constexpr KernelFile kDefaultFiles[]{
#include "kernel_files.inc"
};

Strategies node_strategies(const Plan& plan, const Node& node) {
  switch (node.op) {
    case TENON_OP_MAP:
    case TENON_OP_GATHER:
    case TENON_OP_SCATTER:
    case TENON_OP_DEQUANTIZE:
      return element_strategies(plan, node);
    case TENON_OP_REDUCE:
    case TENON_OP_RMS_NORM:
    case TENON_OP_LAYER_NORM:
    case TENON_OP_SOFTMAX:
      return plan.target.row_strategies(plan, {.anchor = &node});
    case TENON_OP_MATMUL:
      return plan.target.matmul_strategies(
          plan, Product(plan, {.left = node.inputs[0], .projections = {{.products = {&node}}}}));
    case TENON_OP_ROPE:
      return rope_strategies(plan, node);
    case TENON_OP_QUANTIZE:
      return quantize_strategies(plan, node);
    case TENON_OP_ATTENTION:
      return attention_strategies(plan, node);
    case TENON_OP_PROGRAM:
      return plan.target.program_strategies(plan, node);
    case TENON_OP_LINEAR_ATTENTION:
      return plan.target.linear_attention_strategies(plan, node);
    case TENON_OP_SORT:
    case TENON_OP_SCAN:
      return ordering_strategies(plan, node);
    default:
      decline("there is no kernel for ", op_name(node.op));
  }
}

/// For the forms that came with ABI 1.1.
Strategies hybrid_strategies(const Plan& plan, const Form& form) {
  const TenonOp op = plan.request.nodes[0].op;
  if (std::ranges::any_of(plan.request.values,
                          [](const Value& each) { return each.alias != kNone; })) {
    decline(op_name(op), " cannot write over an input");
  }
  if (const auto* heads = std::get_if<HeadsForm>(&form)) {
    return heads_strategies(plan, *heads);
  }
  if (const auto* top_k = std::get_if<TopKForm>(&form)) {
    return top_k_strategies(plan, *top_k);
  }
  const auto& epilogue = std::get<EpilogueForm>(form);
  if (has_window(op)) {
    return window_strategies(plan, epilogue);
  }
  return op == TENON_OP_INDEXED_MATMUL
             ? plan.target.indexed_matmul_strategies(plan, IndexedProduct(plan, epilogue))
             : causal_convolution_strategies(plan, epilogue);
}

/// Whether the kernels of a node have read an input wherever they write an output that shares its
/// memory. A matmul copies such a left side.
bool may_overwrite(const Node& node, size_t input) {
  switch (node.op) {
    case TENON_OP_GATHER:
    case TENON_OP_SCATTER:
    case TENON_OP_DEQUANTIZE:
    case TENON_OP_QUANTIZE:
    case TENON_OP_LINEAR_ATTENTION:
    case TENON_OP_SORT:
    case TENON_OP_SCAN:
      return false;
    case TENON_OP_MATMUL:
    case TENON_OP_ATTENTION:
    case TENON_OP_ROPE:
      return input == 0;
    default:
      return true;
  }
}

/// Declines unless the nodes can run one by one.
void check_overwrites(const Request& request) {
  for (auto writer = request.nodes.begin(); writer != request.nodes.end(); ++writer) {
    for (const int32_t output : writer->outputs) {
      const int32_t lost = request.values[output].alias;
      for (auto reader = writer; lost != kNone && reader != request.nodes.end(); ++reader) {
        for (size_t i = 0; i < reader->inputs.size(); ++i) {
          if (reader->inputs[i] == lost && (reader != writer || !may_overwrite(*reader, i))) {
            decline("value ", output, " may overwrite value ", lost, " while ", op_name(reader->op),
                    " still reads it");
          }
        }
      }
    }
  }
}

void add_parts(Plan& plan, const Schedule& /*schedule*/) {
  for (int32_t index = 0; index < std::ssize(plan.request.values); ++index) {
    plan.materialize(index);
  }
  for (const Node& node : plan.request.nodes) {
    plan.add_default(node_strategies(plan, node));
  }
}

Strategies strategies_for(const Plan& plan) {
  if (plan.request.uses(TENON_TYPE_F64)) {
    decline("the device has no f64");
  }
  for (const Value& value : plan.request.values) {
    if (value.layout != 0 && !plan.target.reads_layout(value)) {
      decline("the layout ", value.layout, " is unknown for such a value");
    }
  }
  if (const TenonOp op = plan.request.nodes[0].op;
      op >= TENON_OP_TOP_K && !plan.target.runs_hybrid_ops) {
    decline("there is no kernel for ", op_name(op));
  }
  const Form form = classify(plan.request);
  if (std::holds_alternative<EpilogueForm>(form) || std::holds_alternative<HeadsForm>(form) ||
      std::holds_alternative<TopKForm>(form)) {
    return hybrid_strategies(plan, form);
  }
  if (const auto* rows = std::get_if<RowForm>(&form)) {
    return plan.target.row_strategies(plan, *rows);
  }
  if (const auto* matmul = std::get_if<MatmulForm>(&form);
      matmul && Product::fuses(plan, *matmul)) {
    Strategies fused = plan.target.matmul_strategies(plan, Product(plan, *matmul));
    if (!fused.empty()) {
      return fused;
    }
  }
  check_overwrites(plan.request);
  for (const Node& node : plan.request.nodes) {
    Strategies own = node_strategies(plan, node);
    if (own.empty()) {
      decline("no kernel suits this ", op_name(node.op));
    }
    if (plan.request.nodes.size() == 1) {
      return own;
    }
  }
  return {{{"parts"}, add_parts}};
}

Place reserve(Part part, int64_t& used, int64_t bytes) {
  const Place place{part, kNone, used};
  // Even an empty place lies in a buffer, so that a kernel can be given its address.
  used += round_up(std::max<int64_t>(bytes, 1), kPlaceAlignment);
  return place;
}

}  // namespace

Strategies Target::program_strategies(const Plan& plan, const Node& program) const {
  return emitted_strategies(plan, program, device.max_plane_width);
}

Strategies Target::indexed_matmul_strategies(const Plan& plan,
                                             const IndexedProduct& product) const {
  return expert_strategies(plan, product, {expert_tiles_strategy(plan, product)});
}

Strategies Target::linear_attention_strategies(const Plan& plan, const Node& node) const {
  return stepwise_strategies(plan, node);
}

Strategies Target::row_strategies(const Plan& plan, const RowForm& form) const {
  return lane_group_strategies(plan, form);
}

bool Target::reads_layout(const Value& value) const {
  return value.layout == kSplitLayout && splits(value);
}

std::string Target::load_packed(Source& source, int32_t value, const Run& /*run*/,
                                const std::string& /*array*/) const {
  decline("the layout ", source.value(value).layout, " is unknown");
}

std::string_view Target::kernel_file(std::string_view name) const {
  for (const std::span<const KernelFile> files : {kernel_files, {kDefaultFiles}}) {
    if (const auto found = std::ranges::find(files, name, &KernelFile::name);
        found != files.end()) {
      return found->text;
    }
  }
  fail(TENON_INTERNAL, "there is no kernel file ", name);
}

int64_t Target::cube_size(int64_t wanted) const {
  const uint32_t most = std::min(device.max_cube_size_x, device.max_units_per_cube);
  return std::min<int64_t>(wanted, std::bit_floor(most));
}

Place Plan::reserve_scratch(int64_t bytes) {
  return reserve(Part::Scratch, work.scratch_bytes, bytes);
}

Place Plan::reserve_persistent(int64_t bytes) {
  return reserve(Part::Persistent, work.persistent_bytes, bytes);
}

int32_t Plan::add_scratch_value(TenonType type, std::vector<Dim> shape, int64_t row_multiple) {
  std::vector<Dim> room;
  for (const Dim& size : shape) {
    room.emplace_back(round_up(request.largest(size), &size == &shape.back() ? row_multiple : 1));
  }
  const auto index = static_cast<int32_t>(request.values.size());
  in_scratch_[index] = reserve_scratch(largest_count(room) * type_bytes(type));
  request.values.push_back(Value::dense(type, room));
  request.values.back().shape = std::move(shape);
  return index;
}

void Plan::replace_by_last(int32_t index) {
  request.values[index] = request.values.back();
  request.values.pop_back();
  in_scratch_[index] = in_scratch_.extract(static_cast<int32_t>(request.values.size())).mapped();
}

void Plan::materialize(int32_t index) {
  if (value(index).internal()) {
    add_scratch_value(value(index).type, value(index).shape);
    replace_by_last(index);
  }
}

void Plan::replace_by_copy(int32_t index, TenonType type) {
  // This op's kernel converts whatever it reads.
  const Node copying{TENON_OP_DEQUANTIZE, {index}, {add_scratch_value(type, value(index).shape)}};
  add_default(element_strategies(*this, copying));
  replace_by_last(index);
}

bool Plan::overwritten(int32_t index) const {
  return index != kNone && std::ranges::any_of(request.values, [&](const Value& each) {
           return each.alias == index;
         });
}

int64_t Plan::largest_count(std::span<const Dim> sizes) const {
  double count = 1;
  for (const Dim size : sizes) {
    count *= static_cast<double>(request.largest(size));
  }
  return static_cast<int64_t>(std::min(count, static_cast<double>(kSaturated)));
}

std::vector<Candidate> candidates_for(const Request& request, const Target& target) {
  const Plan plan(request, target);
  std::vector<Candidate> candidates;
  for (const Strategy& strategy : strategies_for(plan)) {
    candidates.push_back(strategy.candidate);
  }
  return candidates;
}

Work work_for(const Request& request, const Target& target, const std::string& candidate,
              const Schedule& schedule) {
  Plan plan(request, target);
  const Strategies strategies = strategies_for(plan);
  const auto chosen = std::ranges::find_if(
      strategies, [&](const Strategy& strategy) { return strategy.candidate.id == candidate; });
  require(chosen != strategies.end(), "the request has no candidate ", candidate);
  chosen->add(plan, schedule);
  for (const Dispatch& dispatch : plan.work.dispatches) {
    target.check_arguments(dispatch);
  }
  return std::move(plan.work);
}

std::vector<Candidate> PlanningDevice::propose(const Request& request) {
  std::vector<Candidate> candidates = candidates_for(request, target());
  if (may_have_too_many_arguments(request)) {
    work_for(request, target(), candidates[0].id, candidates[0].default_schedule());
  }
  return candidates;
}

Layout PlanningDevice::choose_layout(std::span<const Use> uses) {
  return choose_split_layout(uses[0].request.values[uses[0].operand]);
}

Axis axis_of(std::string name, std::vector<int64_t> values, int64_t usual, int64_t most) {
  const int64_t least = std::min(values.front(), most);
  std::erase_if(values, [&](int64_t value) { return value > most; });
  if (values.empty()) {
    values = {least};
  }
  const int64_t nearest =
      std::ranges::min(values, {}, [&](int64_t value) { return std::abs(value - usual); });
  return {std::move(name), std::move(values), nearest};
}

void fix_schedule(Candidate& candidate) {
  for (Axis& axis : candidate.axes) {
    axis.values.assign(1, axis.default_value);
  }
}

}  // namespace tenon::sdk::gpu
