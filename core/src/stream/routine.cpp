#include "stream/routine.hpp"

#include <algorithm>

#include "stream/blocks.hpp"

namespace tenon::core {
namespace {

/// A loop's tensors take turns among a few buffers, and a binding for each turn is kept.
constexpr size_t kSpareBindings = 4;

void log_strategy(const FusionLog& log, const TenonPlanInfo& plan,
                  std::span<const int32_t> blocks) {
  const int32_t count = *std::ranges::max_element(blocks) + 1;
  std::string launches;
  for (const TenonLaunchInfo* launch : std::span(plan.launches, plan.launch_count)) {
    launches += text(" [", launch->ops, "]");
    if (*launch->apart != '\0' || *launch->reason != '\0') {
      log.write(FusionLevel::Full, text("rejected: [", launch->ops, "] stays apart: ",
                                        *launch->reason != '\0' ? launch->reason : launch->apart));
    }
  }
  log.write(FusionLevel::Basic,
            text("strategy: ", count == 1 ? "single" : text("composed of ", count, " blocks"), ", ",
                 blocks.size(), " ops in ", plan.launch_count, " launches:", launches));
}

}  // namespace

Graph Routine::graph_of(const Segment& segment, std::span<const int32_t> blocks) {
  Graph graph;
  std::vector<StorageId> storages(segment.locals.size(), kNone);
  const auto each_part = [&](int32_t local, const std::function<void(size_t, StorageId)>& visit) {
    const Storage storage = graph.storages[storages[local]];
    const std::array<StorageId, 3> parts =
        storage.scheme ? storage.parts : std::array{storages[local], kNone, kNone};
    for (size_t part = 0; part < parts.size(); ++part) {
      if (parts[part] != kNone && storage.kind != Storage::Kind::Number) {
        visit(part, parts[part]);
      }
    }
  };
  for (int32_t local = 0; local < std::ssize(storages); ++local) {
    if (segment.locals[local].producer == kNone) {
      storages[local] =
          add_operand(graph, *segment.locals[local].kind, local, segment.numbers[local]);
      each_part(local, [&](size_t part, StorageId id) {
        inputs.push_back({local, part, id, graph.bytes(id)});
      });
    }
  }
  for (size_t number = 0; number < segment.ops.size(); ++number) {
    const Segment::Op& op = segment.ops[number];
    Call call{graph, {}, op.recipe->arguments};
    for (const int32_t local : segment.inputs_of(op)) {
      call.inputs.push_back(local == kNone
                                ? View{}
                                : op.recipe->inputs[call.inputs.size()]->seen_in(storages[local]));
    }
    const size_t node_count = graph.nodes.size();
    storages[op.result] = apply_op(op.recipe->op, call)[0].storage;
    for (Node& node : std::span(graph.nodes).subspan(node_count)) {
      node.block = blocks[number];
    }
  }
  for (const Segment::Op& op : segment.ops) {
    if (segment.locals[op.result].held) {
      each_part(op.result, [&](size_t part, StorageId id) {
        add_output(graph, text(outputs.size()), graph.whole(id));
        outputs.push_back({op.result, part, graph.outputs.back(), graph.bytes(id)});
      });
    }
  }
  return graph;
}

Routine::Routine(const std::shared_ptr<Context>& context, const Segment& segment,
                 CompileOptions options, bool search) {
  const FusionLog& log = context->runtime().fusion_log();
  const std::vector<int32_t> blocks = search ? find_blocks(segment, options.fusion.max_blocks, log)
                                             : std::vector<int32_t>(segment.ops.size());
  options.fusion.enabled = options.fusion.enabled && search;
  options.fusion.passes[static_cast<size_t>(Pass::ConstantFolding)] = false;
  options.tunes = options.tunes && search;
  options.spare_bindings = kSpareBindings;
  Executable& executable = executable_.emplace(context, graph_of(segment, blocks), options);
  plan_ = &executable.plan({});
  std::ranges::copy_if(executable.graph().scalars, std::back_inserter(pinned_), &Scalar::pinned);
  bytes_ = plan_->info().temporary_bytes;
  for (const std::vector<Port>* ports : {&inputs, &outputs}) {
    std::ranges::for_each(*ports, [&](const Port& port) { bytes_ += port.bytes; });
  }
  if (search && log.wants(FusionLevel::Basic)) {
    log_strategy(log, plan_->info(), blocks);
  }
}

bool Routine::suits(const Segment& segment) const {
  return std::ranges::all_of(pinned_, [&](const Scalar& scalar) {
    return scalar.encode(segment.numbers[scalar.slot]) == scalar.encode(scalar.number);
  });
}

}  // namespace tenon::core
