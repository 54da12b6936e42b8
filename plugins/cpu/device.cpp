#include "device.hpp"

#include <algorithm>

#include "buffer.hpp"
#include "ops/catalog.hpp"
#include "processors.hpp"

namespace tenon::cpu {
namespace {

/// The most that packing may add to a constant, in hundredths of its size.
constexpr int64_t kPackingOverhead = 3;

std::shared_ptr<Operation> make_single(const Machine& machine, const sdk::Request& request,
                                       const sdk::Node& node) {
  switch (node.op) {
    case TENON_OP_MAP:
      return make_map(machine, request, node);
    case TENON_OP_GATHER:
    case TENON_OP_SCATTER:
      return make_indexing(machine, request, node);
    case TENON_OP_DEQUANTIZE:
      return make_dequantize(machine, request, node);
    case TENON_OP_QUANTIZE:
      return make_quantize(machine, request, node);
    case TENON_OP_ROPE:
      return make_rope(machine, request, node);
    case TENON_OP_ATTENTION:
      return make_attention(machine, request, node);
    default:
      sdk::decline("the CPU plugin has no kernel for ", sdk::op_name(node.op));
  }
}

std::shared_ptr<Operation> make_operation(const Machine& machine, const sdk::Request& request,
                                          const sdk::Form& form, const sdk::Schedule& schedule) {
  if (const auto* products = std::get_if<sdk::MatmulForm>(&form)) {
    return make_matmul(machine, request, *products, schedule);
  }
  if (const auto* rows = std::get_if<sdk::RowForm>(&form)) {
    return rows->anchor->op == TENON_OP_REDUCE ? make_reduce(machine, request, *rows)
                                               : make_rows(machine, request, *rows);
  }
  const sdk::Node& node = *std::get<sdk::SingleForm>(form).node;
  return node.op == TENON_OP_PROGRAM ? make_interpreted(machine, request, node, schedule)
                                     : make_single(machine, request, node);
}

sdk::Candidate candidate_of(const Machine& machine, const sdk::Request& request,
                            const sdk::Form& form) {
  if (const auto* products = std::get_if<sdk::MatmulForm>(&form)) {
    return matmul_candidate(machine, request, *products);
  }
  const auto* rows = std::get_if<sdk::RowForm>(&form);
  const sdk::Node* anchor = rows != nullptr ? rows->anchor : std::get<sdk::SingleForm>(form).node;
  return anchor->op == TENON_OP_PROGRAM ? interpreted_candidate(*anchor)
                                        : sdk::Candidate{std::string(sdk::op_name(anchor->op))};
}

bool is_weight(const sdk::Use& use) {
  const sdk::Node& node = use.request.nodes[0];
  return node.op == TENON_OP_MATMUL && node.inputs[1] == use.operand;
}

bool reads_rows(const sdk::Use& use) {
  const TenonOp op = use.request.nodes[0].op;
  return op == TENON_OP_MATMUL || op == TENON_OP_GATHER || op == TENON_OP_DEQUANTIZE;
}

}  // namespace

std::shared_ptr<sdk::Buffer> Device::allocate(uint64_t bytes) {
  health_.check();
  // A system that overcommits would grant this, and end the process when it is used.
  if (bytes > memory_bytes_) {
    sdk::fail(TENON_OUT_OF_MEMORY, "the host has no memory for a buffer of ", bytes,
              " bytes: the process may use ", memory_bytes_);
  }
  return std::make_shared<Buffer>(bytes);
}

std::shared_ptr<sdk::Queue> Device::create_queue() {
  health_.check();
  return std::make_shared<Queue>(machine_, health_);
}

std::vector<sdk::Candidate> Device::propose(const sdk::Request& request) {
  const sdk::Form form = sdk::classify(request);
  sdk::Candidate candidate = candidate_of(machine_, request, form);
  // Planning is cheap, and declines whatever `prepare` would.
  make_operation(machine_, request, form, candidate.default_schedule());
  return {std::move(candidate)};
}

std::shared_ptr<sdk::Kernel> Device::prepare(const sdk::Request& request,
                                             const sdk::Candidate& /*candidate*/,
                                             const sdk::Schedule& schedule) {
  health_.check();
  return make_operation(machine_, request, sdk::classify(request), schedule);
}

sdk::Extensions Device::extensions() const {
  return {.replay = true,
          .packing = true,
          .timestamps = true,
          .faults = true,
          .temperature = true,
          .external = true};
}

std::shared_ptr<sdk::Buffer> Device::wrap_memory(void* address, uint64_t /*bytes*/) {
  return std::make_shared<Buffer>(address);
}

double Device::temperature() {
  const std::optional<double> celsius = processor_temperature();
  if (!celsius) {
    sdk::fail(TENON_UNAVAILABLE, "hwmon lists no sensor of a processor");
  }
  return *celsius;
}

std::shared_ptr<sdk::Replay> Device::record(std::vector<sdk::Launch> launches) {
  auto replay = std::make_shared<Replay>();
  replay->launches = std::move(launches);
  return replay;
}

sdk::Layout Device::choose_layout(std::span<const sdk::Use> uses) {
  const sdk::Value& value = uses[0].request.values[uses[0].operand];
  const bool suits = std::ranges::all_of(uses, [&](const sdk::Use& use) {
    const sdk::Value& seen = use.request.values[use.operand];
    return reads_rows(use) && seen.shape == value.shape &&
           PanelLayout::of_constant(machine_.tier, seen);
  });
  const std::optional<PanelLayout> layout = PanelLayout::of_constant(machine_.tier, value);
  if (!layout || !suits || std::ranges::none_of(uses, is_weight) ||
      layout->bytes() * 100 > layout->plain_bytes() * (100 + kPackingOverhead)) {
    return {};
  }
  return {PanelLayout::kId, static_cast<uint64_t>(layout->bytes())};
}

}  // namespace tenon::cpu
