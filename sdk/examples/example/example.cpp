// A whole plugin: the five ops of the `base` profile, as plain loops over host memory. The core
// builds every other op from these, so it runs any model. Start a new backend from a copy.
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "tenon/sdk/backend.hpp"
#include "tenon/sdk/evaluate.hpp"
#include "tenon/sdk/sized.hpp"

namespace {

using namespace tenon;
using sdk::Scalar;

uint64_t host_memory_bytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

struct Buffer : sdk::Buffer {
  explicit Buffer(uint64_t count) : bytes(new std::byte[count]) {}
  std::unique_ptr<std::byte[]> bytes;
};

std::byte* address(const sdk::Region& region) {
  return static_cast<Buffer&>(*region.buffer).bytes.get() + region.offset;
}

/// An operand at one launch.
struct Array : sdk::Geometry {
  TenonType type;
  int64_t element_bytes;
  std::byte* data;

  int64_t length() const { return shape[rank - 1]; }
  /// The offset of element `column` of row `row`, where rows run along the last axis.
  int64_t at(int64_t row, int64_t column) const {
    return offset(row, rank - 1) + column * strides[rank - 1];
  }
  Scalar load(int64_t place) const { return sdk::load_element(type, data + place * element_bytes); }
  void store(int64_t place, Scalar value) const {
    sdk::store_element(type, data + place * element_bytes, value);
  }
};

/// One launch of one node. Whatever it needs is allocated when it is bound.
struct Binding : sdk::Binding {
  const sdk::Request* request = nullptr;
  std::vector<Array> arrays;
  std::vector<Scalar> inputs;
  std::vector<Scalar> registers;

  const sdk::Node& node() const { return request->nodes[0]; }
  const Array& in(size_t number) const { return arrays[node().inputs[number]]; }
  const Array& out(size_t number = 0) const { return arrays[node().outputs[number]]; }
};

void map(Binding& b, sdk::SymbolValues symbols) {
  const sdk::Expression& expression = b.node().expression;
  const int rank = b.out().rank;
  std::array<int64_t, TENON_MAX_RANK> coordinates{};
  const auto place = [&](const Array& array) {
    int64_t sum = 0;
    for (int axis = 0; axis < rank; ++axis) {
      sum += coordinates[axis] * array.strides[axis];
    }
    return sum;
  };
  for (int64_t left = b.out().count(); left > 0; --left) {
    for (size_t i = 0; i < b.inputs.size(); ++i) {
      b.inputs[i] = b.in(i).load(place(b.in(i)));
    }
    sdk::evaluate(expression, {b.inputs, coordinates, symbols}, b.registers);
    for (size_t i = 0; i < expression.results.size(); ++i) {
      b.out(i).store(place(b.out(i)), b.registers[expression.results[i]]);
    }
    for (int axis = rank - 1; axis >= 0 && ++coordinates[axis] == b.out().shape[axis]; --axis) {
      coordinates[axis] = 0;
    }
  }
}

Scalar reduce_row(const Array& x, int64_t row, int64_t kind) {
  const bool seeks_most = kind == TENON_REDUCE_MAXIMUM || kind == TENON_REDUCE_ARG_MAXIMUM;
  double total = kind == TENON_REDUCE_PRODUCT ? 1 : 0;
  float best = seeks_most ? -INFINITY : INFINITY;
  int64_t best_index = 0;
  for (int64_t i = 0; i < x.length(); ++i) {
    const float value = x.load(x.at(row, i)).real();
    total = kind == TENON_REDUCE_PRODUCT ? total * value : total + value;
    if (!std::isnan(best) && (std::isnan(value) || (seeks_most ? value > best : value < best))) {
      best = value;
      best_index = i;
    }
  }
  if (kind >= TENON_REDUCE_ARG_MAXIMUM) {
    return {best_index};
  }
  return Scalar::of(kind >= TENON_REDUCE_MAXIMUM ? best : static_cast<float>(total));
}

void reduce(const Binding& b) {
  const int64_t kind = b.node().integer(TENON_ATTRIBUTE_REDUCTION);
  for (int64_t row = 0; row < b.out().count(); ++row) {
    b.out().store(b.out().at(row, 0), reduce_row(b.in(0), row, kind));
  }
}

void matmul(const Binding& b) {
  const Array& left = b.in(0);
  const Array& right = b.in(1);
  const Array& result = b.out();
  const int last = result.rank - 1;
  for (int64_t row = 0; row < result.count(last); ++row) {
    const int64_t batch = row / result.shape[last - 1];
    for (int64_t column = 0; column < result.length(); ++column) {
      const float* x = reinterpret_cast<const float*>(left.data) + left.at(row, 0);
      const float* w = reinterpret_cast<const float*>(right.data) +
                       right.at(batch * result.length() + column, 0);
      float sum = 0;
      for (int64_t k = 0; k < left.length(); ++k) {
        sum += x[k * left.strides[last]] * w[k * right.strides[last]];
      }
      result.store(result.at(row, column), Scalar::of(sum));
    }
  }
}

void move_rows(const Binding& b) {
  const bool gathers = b.node().op == TENON_OP_GATHER;
  const Array& table = gathers ? b.in(0) : b.out();
  const Array& rows = gathers ? b.out() : b.in(0);
  for (int64_t i = 0; i < rows.count(); ++i) {
    const int64_t width = rows.count() / rows.shape[0];
    const int64_t index = b.in(1).load(b.in(1).at(0, i / width)).bits;
    const bool inside = index >= 0 && index < table.shape[0];
    const int64_t in_table = inside ? table.offset(index * width + i % width, table.rank) : 0;
    if (gathers) {
      rows.store(rows.offset(i, rows.rank), inside ? table.load(in_table) : Scalar{});
    } else if (inside) {
      table.store(in_table, rows.load(rows.offset(i, rows.rank)));
    }
  }
}

/// A real backend compiles here; this one only remembers the request.
struct Kernel : sdk::Kernel {
  explicit Kernel(const sdk::Request& prepared) : request(prepared) {}

  std::shared_ptr<sdk::Binding> bind(std::span<const sdk::Tensor> operands,
                                     const sdk::Region& /*scratch*/,
                                     const sdk::Region& /*persistent*/) const override {
    auto binding = std::make_shared<Binding>();
    binding->request = &request;
    for (const sdk::Tensor& operand : operands) {
      const TenonType type = request.values[binding->arrays.size()].type;
      binding->arrays.push_back({{}, type, sdk::type_bytes(type), address(operand.data)});
    }
    binding->inputs.resize(request.nodes[0].inputs.size());
    binding->registers.resize(request.nodes[0].expression.instructions.size());
    return binding;
  }

  const sdk::Request& request;
};

/// All work is done by the time that its call returns, so an event has nothing to wait for.
struct Event : sdk::Event {
  void wait() override {}
};

struct Queue : sdk::Queue {
  void write(const sdk::Region& target, std::span<const std::byte> source) override {
    std::memcpy(address(target), source.data(), source.size());
  }
  void read(std::span<std::byte> target, const sdk::Region& source) override {
    std::memcpy(target.data(), address(source), target.size());
  }
  void copy(const sdk::Region& target, const sdk::Region& source, uint64_t bytes) override {
    std::memcpy(address(target), address(source), bytes);
  }
  void fill(const sdk::Region& target, uint8_t value, uint64_t bytes) override {
    std::memset(address(target), value, bytes);
  }
  std::shared_ptr<sdk::Event> record(bool /*timed*/) override { return std::make_shared<Event>(); }
  void wait(const std::shared_ptr<sdk::Event>& /*event*/) override {}
  void finish() override {}

  void launch(const std::shared_ptr<sdk::Binding>& binding, sdk::SymbolValues symbols) override {
    auto& b = static_cast<Binding&>(*binding);
    for (size_t i = 0; i < b.arrays.size(); ++i) {
      static_cast<sdk::Geometry&>(b.arrays[i]) = b.request->values[i].at(symbols);
    }
    switch (b.node().op) {
      case TENON_OP_MAP:
        return map(b, symbols);
      case TENON_OP_REDUCE:
        return reduce(b);
      case TENON_OP_MATMUL:
        return matmul(b);
      default:
        return move_rows(b);
    }
  }
};

struct Device : sdk::Device {
  std::shared_ptr<sdk::Buffer> allocate(uint64_t bytes) override {
    if (bytes > host_memory_bytes()) {
      sdk::fail(TENON_OUT_OF_MEMORY, "the host has less than ", bytes, " bytes of memory");
    }
    return std::make_shared<Buffer>(bytes);
  }

  std::shared_ptr<sdk::Queue> create_queue() override { return std::make_shared<Queue>(); }

  std::vector<sdk::Candidate> propose(const sdk::Request& request) override {
    const sdk::Node& node = request.nodes[0];
    if (request.nodes.size() > 1 || node.op > TENON_OP_SCATTER) {
      sdk::decline("only a single map, reduce, matmul, gather or scatter is implemented");
    }
    const bool needs_f32 = node.op == TENON_OP_REDUCE || node.op == TENON_OP_MATMUL;
    for (const int32_t input : node.inputs) {
      const sdk::Value& value = request.values[input];
      if (value.scheme || (needs_f32 && value.type != TENON_TYPE_F32)) {
        sdk::decline(sdk::op_name(node.op), " is implemented for plain f32 only");
      }
    }
    return {{.id = "loops"}};
  }

  std::shared_ptr<sdk::Kernel> prepare(const sdk::Request& request,
                                       const sdk::Candidate& /*candidate*/,
                                       const sdk::Schedule& /*schedule*/) override {
    return std::make_shared<Kernel>(request);
  }
};

struct Instance : sdk::Instance {
  explicit Instance(const sdk::Host& /*host*/) {}

  uint32_t device_count() const override { return 1; }

  TenonDeviceInfo device_info(uint32_t /*index*/) const override {
    auto info = sdk::sized<TenonDeviceInfo>();
    info.device_class = TENON_CLASS_SOFTWARE;
    info.name = "Example loops";
    info.driver = "example 1";
    info.pci_address = "";
    info.types = sdk::kAllElementTypes;
    info.memory_bytes = host_memory_bytes();
    info.max_allocation_bytes = info.memory_bytes;
    info.max_binding_bytes = info.memory_bytes;
    info.compute_units = 1;
    return info;
  }

  std::shared_ptr<sdk::Device> open(uint32_t /*index*/) override {
    return std::make_shared<Device>();
  }
};

}  // namespace

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return sdk::plugin_table<Instance>("example", "1.0", TENON_RANK_VENDOR);
}
