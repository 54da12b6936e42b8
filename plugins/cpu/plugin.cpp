// The plugin's entry point. Its one device is the host's processor.
#include <algorithm>

#include "buffer.hpp"
#include "processors.hpp"
#include "queue.hpp"
#include "tenon/sdk/interpreter.hpp"
#include "tenon/sdk/window.hpp"

namespace tenon::cpu {
namespace {

/// The most that packing may add to a constant, in hundredths of its size.
constexpr int64_t kPackingOverhead = 3;

OperationPointer make_operation(const Setup& setup) {
  if (std::holds_alternative<sdk::MatmulForm>(setup.form)) {
    return make_matmul(setup);
  }
  if (std::holds_alternative<sdk::HeadsForm>(setup.form)) {
    return make_heads(setup);
  }
  switch (setup.node().op) {
    case TENON_OP_MAP:
      return make_map(setup);
    case TENON_OP_REDUCE:
      return make_reduce(setup);
    case TENON_OP_GATHER:
    case TENON_OP_SCATTER:
      return make_indexing(setup);
    case TENON_OP_DEQUANTIZE:
      return make_dequantize(setup);
    case TENON_OP_QUANTIZE:
      return make_quantize(setup);
    case TENON_OP_RMS_NORM:
    case TENON_OP_LAYER_NORM:
    case TENON_OP_SOFTMAX:
      return make_rows(setup);
    case TENON_OP_ROPE:
      return make_rope(setup);
    case TENON_OP_ATTENTION:
      return make_attention(setup);
    case TENON_OP_PROGRAM:
      return make_interpreted(setup);
    case TENON_OP_TOP_K:
      return make_top_k(setup);
    case TENON_OP_INDEXED_MATMUL:
      return make_indexed_matmul(setup);
    case TENON_OP_CAUSAL_CONVOLUTION:
      return make_causal_convolution(setup);
    case TENON_OP_LINEAR_ATTENTION:
      return make_linear_attention(setup);
    case TENON_OP_CONVOLUTION:
    case TENON_OP_POOL:
      return make_windows(setup);
    case TENON_OP_SORT:
      return make_sort(setup);
    case TENON_OP_SCAN:
      return make_scan(setup);
    default:
      sdk::decline("the CPU plugin has no kernel for ", sdk::op_name(setup.node().op));
  }
}

sdk::Candidate candidate_of(const Setup& setup) {
  if (std::holds_alternative<sdk::MatmulForm>(setup.form)) {
    return matmul_candidate(setup);
  }
  if (setup.node().op == TENON_OP_INDEXED_MATMUL) {
    return indexed_matmul_candidate(setup);
  }
  TenonDeviceInfo limits{};
  sdk::Interpreter::describe(limits);
  const sdk::Node& node = setup.node();
  return node.op == TENON_OP_PROGRAM ? sdk::program_candidate(node, limits)
                                     : sdk::Candidate{std::string(sdk::op_name(node.op))};
}

bool is_weight(const sdk::Use& use) {
  const sdk::Node& node = use.request.nodes[0];
  const bool multiplies = node.op == TENON_OP_MATMUL || node.op == TENON_OP_INDEXED_MATMUL;
  return multiplies && node.inputs[1] == use.operand;
}

bool is_filter(const sdk::Use& use) {
  const sdk::Node& node = use.request.nodes[0];
  return node.op == TENON_OP_CONVOLUTION && node.inputs[1] == use.operand &&
         !sdk::is_depthwise(use.request, node);
}

bool reads_rows(const sdk::Use& use) {
  const TenonOp op = use.request.nodes[0].op;
  return op == TENON_OP_MATMUL || op == TENON_OP_GATHER || op == TENON_OP_DEQUANTIZE ||
         is_weight(use);
}

/// An opening of the processor: it turns requests into operations, and lays out weights.
class Device : public sdk::Device {
 public:
  Device(const Tier& tier, std::shared_ptr<ThreadPool> pool, uint64_t memory_bytes)
      : pool_(std::move(pool)), machine_{tier, *pool_}, memory_bytes_(memory_bytes) {}

  std::shared_ptr<sdk::Buffer> allocate(uint64_t bytes) override {
    health_.check();
    // A system that overcommits would grant this, and end the process when it is used.
    if (bytes > memory_bytes_) {
      sdk::fail(TENON_OUT_OF_MEMORY, "the host has no memory for a buffer of ", bytes,
                " bytes: the process may use ", memory_bytes_);
    }
    return std::make_shared<Buffer>(bytes);
  }

  std::shared_ptr<sdk::Queue> create_queue() override {
    health_.check();
    return std::make_shared<Queue>(machine_, health_);
  }

  std::vector<sdk::Candidate> propose(const sdk::Request& request) override {
    Setup setup{machine_, request};
    sdk::Candidate candidate = candidate_of(setup);
    setup.schedule = candidate.default_schedule();
    make_operation(setup);  // planning is cheap, and declines whatever `prepare` would
    return {std::move(candidate)};
  }

  std::shared_ptr<sdk::Kernel> prepare(const sdk::Request& request,
                                       const sdk::Candidate& /*candidate*/,
                                       const sdk::Schedule& schedule) override {
    health_.check();
    return make_operation({.machine = machine_, .request = request, .schedule = schedule});
  }

  sdk::Extensions extensions() const override {
    return {.replay = true,
            .packing = true,
            .timestamps = true,
            .faults = true,
            .temperature = true,
            .external = true};
  }

  std::shared_ptr<sdk::Buffer> wrap_memory(void* address, uint64_t /*bytes*/) override {
    return std::make_shared<Buffer>(address);
  }

  double temperature() override {
    const std::optional<double> celsius = processor_temperature();
    if (!celsius) {
      sdk::fail(TENON_UNAVAILABLE, "hwmon lists no sensor of a processor");
    }
    return *celsius;
  }

  std::shared_ptr<sdk::Replay> record(std::vector<sdk::Launch> launches) override {
    auto replay = std::make_shared<Replay>();
    replay->launches = std::move(launches);
    return replay;
  }

  sdk::Layout choose_layout(std::span<const sdk::Use> uses) override {
    const sdk::Value& value = uses[0].request.values[uses[0].operand];
    const bool filters = std::ranges::all_of(uses, is_filter);
    const uint64_t id = filters ? PanelLayout::kFiltersId : PanelLayout::kId;
    const bool suits = std::ranges::all_of(uses, [&](const sdk::Use& use) {
      const sdk::Value& seen = use.request.values[use.operand];
      return (filters || reads_rows(use)) && seen.shape == value.shape &&
             PanelLayout::of_constant(machine_.tier, seen, id);
    });
    const std::optional<PanelLayout> layout = PanelLayout::of_constant(machine_.tier, value, id);
    // Filters that are not packed would be packed in each run.
    if (!layout || !suits ||
        (!filters && (std::ranges::none_of(uses, is_weight) ||
                      layout->bytes() * 100 > layout->plain_bytes() * (100 + kPackingOverhead)))) {
      return {};
    }
    return {id, static_cast<uint64_t>(layout->bytes())};
  }

 private:
  std::shared_ptr<ThreadPool> pool_;
  Machine machine_;
  uint64_t memory_bytes_;
  Health health_;
};

/// A setting of 0 leaves the choice to the plugin.
int thread_count(const sdk::Host& host) {
  const int64_t wanted = host.integer_setting("threads").value_or(0);
  sdk::require(wanted >= 0, "the setting threads is ", wanted, ", and cannot be negative");
  return wanted == 0 ? usable_cores()
                     : static_cast<int>(std::min<int64_t>(wanted, usable_processors()));
}

class Instance : public sdk::Instance {
 public:
  explicit Instance(const sdk::Host& host) : host_(host) {}

  uint32_t device_count() const override { return 1; }

  TenonDeviceInfo device_info(uint32_t /*index*/) const override {
    TenonDeviceInfo info{};
    info.device_class = TENON_CLASS_CPU;
    info.name = name_.c_str();
    info.driver = driver_.c_str();
    info.pci_address = "";
    info.types = sdk::kAllElementTypes | uint64_t{1} << TENON_TYPE_F64;
    info.memory_bytes = memory_bytes_;
    info.max_allocation_bytes = info.memory_bytes;
    info.max_binding_bytes = info.memory_bytes;
    sdk::Interpreter::describe(info);
    info.compute_units = threads_;
    info.matrix_shape_stride = sizeof(TenonMatrixShape);
    return info;
  }

  /// All openings share one pool, which lives as long as any of them.
  std::shared_ptr<sdk::Device> open(uint32_t /*index*/) override {
    const std::scoped_lock lock(mutex_);
    std::shared_ptr<ThreadPool> pool = pool_.lock();
    if (!pool || pool->inherited()) {
      pool = std::make_shared<ThreadPool>(threads_);
      pool_ = pool;
      if (pool->refusal()) {
        host_.log(TENON_LOG_WARNING,
                  sdk::text("computing on ", pool->started_threads(), " of ", threads_,
                            " threads, as the system refused another (", pool->refusal().message(),
                            "): raise its limit on processes, or lower the setting threads"));
      }
    }
    return std::make_shared<Device>(tier_, std::move(pool), memory_bytes_);
  }

 private:
  const sdk::Host& host_;
  Tier tier_ = choose_tier(host_.word_setting("tier"));
  int threads_ = thread_count(host_);
  uint64_t memory_bytes_ = usable_memory_bytes();
  std::string name_ = processor_name();
  std::string driver_ = sdk::text("tenon-cpu ", TENON_VERSION, " ", tier_.name);
  std::mutex mutex_;
  std::weak_ptr<ThreadPool> pool_;
};

}  // namespace
}  // namespace tenon::cpu

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<tenon::cpu::Instance>("cpu", TENON_VERSION, TENON_RANK_VENDOR);
}
