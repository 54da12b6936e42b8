// A device, mainly for the tuner's tests. It computes f32 maps, sums and products, and its clock is
// made up: each kernel takes the time that the setting "scenario" gives it. It logs each kernel
// that it prepares.
#include <algorithm>
#include <chrono>
#include <thread>

#include "tenon/sdk/backend.hpp"
#include "tenon/sdk/evaluate.hpp"

namespace tenon::mock {
namespace {

using namespace sdk;  // NOLINT(google-build-using-namespace)

constexpr double kLaunchSeconds = 1e-6;
constexpr double kSlowSeconds = 2e-3;

struct Memory : Buffer {
  explicit Memory(uint64_t count) : bytes(count) {}
  std::vector<std::byte> bytes;
};

std::byte* at(const Region& region) {
  return static_cast<Memory&>(*region.buffer).bytes.data() + region.offset;
}

struct Machine {
  const Host& host;
  std::string scenario = host.setting("scenario").value_or("");
  double clock = 0;
  int timestamps = 0;
  int readings = 0;
};

struct Behaviour {
  double seconds = kLaunchSeconds;
  bool skips_last_column = false;
  int64_t depth_step = 1;  // it drops the rest of a sum
};

struct Bound : Binding {
  Bound(const Request& its_request, Behaviour its_behaviour, std::span<const Tensor> its_operands)
      : request(its_request),
        behaviour(its_behaviour),
        operands(its_operands.begin(), its_operands.end()) {}

  void run(SymbolValues symbols) const {
    std::vector<std::vector<float>> internal(request.values.size());
    std::vector<Geometry> geometry;
    std::vector<float*> first;
    for (const Value& value : request.values) {
      const size_t number = geometry.size();
      geometry.push_back(
          (value.internal() ? Value::dense(value.type, value.shape) : value).at(symbols));
      internal[number].resize(value.internal() ? geometry.back().count() : 0);
      first.push_back(value.internal() ? internal[number].data()
                                       : reinterpret_cast<float*>(at(operands[number].data)));
    }
    const auto element = [&](int32_t value, int64_t index) -> float& {
      return first[value][geometry[value].offset(index, geometry[value].rank)];
    };
    for (const Node& node : request.nodes) {
      const Geometry& out = geometry[node.outputs[0]];
      std::vector<Scalar> registers(node.expression.instructions.size());
      std::vector<Scalar> inputs(node.inputs.size());
      for (int64_t i = 0; i < out.count(); ++i) {
        if (node.op == TENON_OP_MAP) {
          std::ranges::transform(node.inputs, inputs.begin(),
                                 [&](int32_t each) { return Scalar::of(element(each, i)); });
          evaluate(node.expression, {.inputs = inputs, .symbols = symbols}, registers);
          for (size_t j = 0; j < node.outputs.size(); ++j) {
            element(node.outputs[j], i) = registers[node.expression.results[j]].real();
          }
          continue;
        }
        const int64_t columns = out.shape[1];
        const Geometry& a = geometry[node.inputs[0]];
        const Geometry& b = geometry[node.inputs.back()];
        float sum = 0;
        for (int64_t k = 0; k < a.shape[1] / behaviour.depth_step * behaviour.depth_step; ++k) {
          sum += first[node.inputs[0]][i / columns * a.strides[0] + k * a.strides[1]] *
                 (node.op == TENON_OP_MATMUL
                      ? first[node.inputs[1]][i % columns * b.strides[0] + k * b.strides[1]]
                      : 1);
        }
        if (!behaviour.skips_last_column || i % columns + 1 < columns) {
          element(node.outputs[0], i) = sum;
        }
      }
    }
  }

  const Request& request;
  Behaviour behaviour;
  std::vector<Tensor> operands;
};

struct Made : Kernel {
  Made(const Request& its_request, Behaviour its_behaviour)
      : request(its_request), behaviour(its_behaviour) {}
  std::shared_ptr<Binding> bind(std::span<const Tensor> operands, const Region&,
                                const Region&) const override {
    return std::make_shared<Bound>(request, behaviour, operands);
  }

  const Request& request;
  Behaviour behaviour;
};

struct Moment : Event {
  explicit Moment(double now) : seconds(now) {}
  void wait() override {}
  double seconds_since(Event& start) override {
    return seconds - static_cast<Moment&>(start).seconds;
  }

  double seconds;
};

struct Line : Queue {
  explicit Line(Machine& its_machine) : machine(its_machine) {}
  void write(const Region& target, std::span<const std::byte> source) override {
    std::ranges::copy(source, at(target));
  }
  void read(std::span<std::byte> target, const Region& source) override {
    std::copy_n(at(source), target.size(), target.data());
  }
  void copy(const Region& target, const Region& source, uint64_t bytes) override {
    std::copy_n(at(source), bytes, at(target));
  }
  void fill(const Region& target, uint8_t value, uint64_t bytes) override {
    std::fill_n(at(target), bytes, std::byte{value});
  }
  void launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) override {
    const auto& bound = static_cast<const Bound&>(*binding);
    bound.run(symbols);
    // After the calibration and the first race, it runs slowly for a while.
    const bool throttled =
        machine.scenario == "throttled" && machine.timestamps > 40 && machine.timestamps < 90;
    machine.clock += bound.behaviour.seconds * (throttled ? 3 : 1);
  }
  std::shared_ptr<Event> record(bool timed) override {
    machine.timestamps += timed ? 1 : 0;
    return std::make_shared<Moment>(machine.clock);
  }
  void wait(const std::shared_ptr<Event>&) override {}
  void finish() override {}

  Machine& machine;
};

bool multiplies(const Request& request) {
  return std::ranges::count(request.nodes, TenonOp{TENON_OP_MATMUL}, &Node::op) > 0;
}

struct Mock : Device {
  explicit Mock(const Host& host) : machine{host} {}
  std::shared_ptr<Buffer> allocate(uint64_t bytes) override {
    return std::make_shared<Memory>(bytes);
  }
  std::shared_ptr<Queue> create_queue() override { return std::make_shared<Line>(machine); }

  std::vector<Candidate> propose(const Request& request) override {
    for (const Node& node : request.nodes) {
      const bool sums =
          node.op == TENON_OP_MATMUL || node.integer(TENON_ATTRIBUTE_REDUCTION) == TENON_REDUCE_SUM;
      if (sums ? request.values[node.inputs[0]].rank() != 2
               : node.op != TENON_OP_MAP || node.expression.uses(TENON_IR_COORDINATE)) {
        decline("the mock has no such kernel");
      }
    }
    if (std::ranges::any_of(request.values, [](const Value& value) {
          return value.type != TENON_TYPE_F32 || value.scheme;
        })) {
      decline("the mock has only f32");
    }
    const Value& left = request.values[0];
    if (!multiplies(request) || machine.scenario == "unfused") {
      return {{"plain"}};
    }
    if (machine.scenario == "traps") {
      return {{"plain"}, {"fails"}, {"skips"}};
    }
    if (machine.scenario == "aligned") {
      const bool aligned = request.divisor(left.size(1)) % 8 == 0 && left.alignment >= 16;
      std::vector<Candidate> both{{"plain"}, {"aligned"}};
      both.resize(aligned ? 2 : 1);
      return both;
    }
    return {{"tiled",
             {{"tile", {16, 32, 48, 64, 128, 256, 512}, 32}, {"split", {1, 2, 3, 4, 8, 16}, 2}}},
            {"rays", {}, TENON_FEATURE_RAY_QUERY}};
  }

  /// A tile of 48 is no whole planes, and one of 512 is too large. A split of 1 leaves the device
  /// half empty, one of 3 is invalid, and one of 16 needs too much shared memory.
  Estimate estimate(const Request&, const Candidate& candidate, const Schedule& schedule,
                    SymbolValues) override {
    if (candidate.id != "tiled") {
      return {32, 64, 0};
    }
    if (schedule[1] == 3) {
      decline("a split must be a power of two");
    }
    return {std::max<int64_t>(schedule[0], 32), schedule[1] * 4, schedule[1] * 1024};
  }

  std::shared_ptr<Kernel> prepare(const Request& request, const Candidate& candidate,
                                  const Schedule& schedule) override {
    machine.host.log(TENON_LOG_INFO, "prepares " + candidate.id);
    if (candidate.id == "fails") {
      fail(TENON_COMPILE_FAILED, "it does not compile");
    }
    Behaviour behaviour{
        candidate.id == "plain" && multiplies(request) ? kSlowSeconds : kLaunchSeconds,
        candidate.id == "skips", candidate.id == "aligned" ? 8 : 1};
    if (candidate.id == "tiled") {
      // The best is a tile of 128 with a split of 4.
      const auto steps = [](int64_t value, int64_t best) {
        return std::abs(std::countr_zero<uint64_t>(value) - std::countr_zero<uint64_t>(best));
      };
      behaviour.seconds = kSlowSeconds * (2 + steps(schedule[0], 128) + steps(schedule[1], 4));
      std::this_thread::sleep_for(
          std::chrono::milliseconds(machine.scenario == "slow_compiler" ? 100 : 0));
    }
    // In the calibration, which has no constant, products stay slow.
    if (machine.scenario == "ideal" && request.values[1].role == TENON_ROLE_CONSTANT) {
      behaviour.seconds = kLaunchSeconds;
    }
    behaviour.seconds *= machine.scenario == "unfused" && request.nodes.size() > 1 ? 2 : 1;
    return std::make_shared<Made>(request, behaviour);
  }

  Extensions extensions() const override {
    return {.timestamps = true, .estimates = true, .temperature = machine.scenario == "hot"};
  }
  double temperature() override { return ++machine.readings <= 3 ? 95 : 60; }

  Machine machine;
};

struct Mocks : Instance {
  explicit Mocks(const Host& its_host) : host(its_host) {}
  uint32_t device_count() const override { return 1; }
  TenonDeviceInfo device_info(uint32_t) const override {
    TenonDeviceInfo info{};
    info.device_class = TENON_CLASS_SOFTWARE;
    info.name = "mock";
    info.driver = driver.c_str();
    info.features = TENON_FEATURE_PLANES;
    info.memory_bytes = info.max_allocation_bytes = info.max_binding_bytes = 4 << 20;
    if (host.setting("scenario") == "roomy") {
      info.memory_bytes = info.max_allocation_bytes = info.max_binding_bytes = 1 << 30;
    } else if (host.setting("scenario") == "small_bindings") {
      info.memory_bytes = info.max_allocation_bytes = 1 << 30;
      info.max_binding_bytes = 128 << 20;
    }
    info.shared_memory_bytes = 8192;
    info.max_cube_size_x = info.max_units_per_cube = 256;
    std::ranges::fill(info.max_cubes, 65535);
    info.min_plane_width = info.max_plane_width = 32;
    info.compute_units = 8;
    return info;
  }
  std::shared_ptr<Device> open(uint32_t) override { return std::make_shared<Mock>(host); }

  const Host& host;
  /// From a variable, as a real driver's version is no setting.
  std::string driver = std::getenv("MOCK_DRIVER") != nullptr ? std::getenv("MOCK_DRIVER") : "1";
};

}  // namespace
}  // namespace tenon::mock

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return tenon::sdk::plugin_table<tenon::mock::Mocks>("mock", "1", TENON_RANK_OPENCL);
}
