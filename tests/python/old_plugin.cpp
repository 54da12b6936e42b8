// A plugin as a vendor could have written it for ABI 1.0: the five ops of `base`, from that
// release's C headers and with none of the SDK's code. It aborts on a value of a later ABI.
#include <memory>

#include "old_plugin_ops.hpp"

static_assert(TENON_ABI_MINOR == 0, "it is built from the frozen headers");

namespace {

constexpr uint64_t kMemoryBytes = uint64_t{1} << 31;

struct Refusal {
  TenonStatus status;
  const char* cause;
};

void demand(bool holds, const char* cause, TenonStatus status = TENON_INVALID_ARGUMENT) {
  if (!holds) {
    throw Refusal{status, cause};
  }
}

/// The suite tries far greater numbers on purpose, to see them declined.
void demand_known(int64_t value, int64_t last_in_this_version) {
  if (value > last_in_this_version && value < 0x7000) {
    std::abort();
  }
  demand(value <= last_in_this_version, "a value is unknown", TENON_DECLINED);
}

template <class Struct>
std::vector<Struct> read_array(const Struct* first, uint32_t count, uint32_t stride) {
  std::vector<Struct> copies(count);
  for (size_t i = 0; i < count; ++i) {
    const auto* each =
        reinterpret_cast<const Struct*>(reinterpret_cast<const char*>(first) + i * stride);
    std::memcpy(&copies[i], each, std::min<size_t>(each->size, sizeof(Struct)));
  }
  return copies;
}

template <class Struct>
void write_sized(Struct* target, Struct value) {
  value.size = std::min<size_t>(target->size, sizeof value);
  std::memcpy(target, &value, value.size);
}

struct Memory {
  std::unique_ptr<char[]> bytes;
  uint64_t size;
};

}  // namespace

struct TenonInstance {
  TenonHost host;
};
struct TenonDevice : TenonInstance {};
struct TenonQueue : TenonInstance {};
struct TenonEvent {};
struct TenonBuffer {
  std::shared_ptr<Memory> memory;
};
struct TenonKernel {
  Op op;
};
struct TenonBinding {
  Op op;
  std::vector<std::pair<TenonBuffer, int64_t>> places;
};

namespace {

template <class Body>
TenonStatus guarded(const TenonInstance* owner, const Body& body) {
  try {
    body();
    return TENON_OK;
  } catch (const Refusal& refusal) {
    owner->host.set_error(owner->host.context, refusal.cause);
    return refusal.status;
  }
}

char* address(TenonRegion region, uint64_t bytes) {
  const Memory& memory = *region.buffer->memory;
  demand(region.offset <= memory.size && bytes <= memory.size - region.offset,
         "an access leaves its buffer");
  return memory.bytes.get() + region.offset;
}

Op read_request(const TenonRequest& request) {
  const auto nodes = read_array(request.nodes, request.node_count, request.node_stride);
  const auto values = read_array(request.values, request.value_count, request.value_stride);
  Op op{.symbols = read_array(request.symbols, request.symbol_count, request.symbol_stride)};
  demand_known(request.precision, TENON_PRECISION_TF32);
  for (const TenonValue& value : values) {
    demand_known(value.type, TENON_TYPE_E8M0);
    demand_known(value.role, TENON_ROLE_INTERNAL);
  }
  for (const TenonNode& node : nodes) {
    demand_known(node.op, TENON_OP_PROGRAM);
    for (const auto& each :
         read_array(node.attributes, node.attribute_count, node.attribute_stride)) {
      demand_known(each.key, TENON_ATTRIBUTE_NEEDS_DEVICE_SCOPE);
      op.reduction = each.key == TENON_ATTRIBUTE_REDUCTION ? each.integer : op.reduction;
    }
  }
  demand_known(op.reduction, TENON_REDUCE_ARG_MINIMUM);
  const TenonNode& node = nodes[0];
  demand(nodes.size() == 1 && node.op <= TENON_OP_SCATTER, "it has five ops", TENON_DECLINED);
  op.kind = node.op;
  op.inputs.assign(node.inputs, node.inputs + node.input_count);
  op.outputs.assign(node.outputs, node.outputs + node.output_count);
  for (const TenonValue& value : values) {
    demand(value.scheme == nullptr && value.layout == 0 && bytes_of(value.type) > 0,
           "it takes plain operands, and no FP8", TENON_DECLINED);
    op.operands.push_back({value.type,
                           {value.shape, value.shape + value.rank},
                           {value.strides, value.strides + value.rank}});
  }
  for (const int32_t input : op.inputs) {
    const bool sums = op.kind == TENON_OP_REDUCE || op.kind == TENON_OP_MATMUL;
    demand(!sums || values[input].type == TENON_TYPE_F32, "it sums only f32", TENON_DECLINED);
  }
  if (const TenonExpression* body = node.expression) {
    op.results.assign(body->results, body->results + body->result_count);
    op.code = read_array(body->instructions, body->instruction_count, body->instruction_stride);
  }
  for (const TenonInstruction& each : op.code) {
    demand_known(each.opcode, TENON_IR_SELECT);
    demand(each.opcode != TENON_IR_NARROW || bytes_of(each.immediate) > 0, "it has no FP8",
           TENON_DECLINED);
  }
  return op;
}

void launch_binding(const TenonBinding& binding, const int64_t* symbols, uint32_t count) {
  const Op& op = binding.op;
  demand(count == op.symbols.size(), "the number of symbols is wrong");
  for (uint32_t i = 0; i < count; ++i) {
    const TenonSymbol& range = op.symbols[i];
    demand(symbols[i] >= range.minimum && symbols[i] <= range.maximum &&
               symbols[i] % range.divisor == 0,
           "a symbol is out of its range");
  }
  std::vector<Array> arrays;
  for (const auto& [buffer, offset] : binding.places) {
    const Array& array = arrays.emplace_back(op.operands[arrays.size()], symbols,
                                             buffer.memory->bytes.get() + offset);
    demand(array.count() == 0 || uint64_t(offset + array.reach()) <= buffer.memory->size,
           "an operand leaves its buffer");
  }
  op.run(arrays, symbols);
}

TenonDeviceInfo description() {
  TenonDeviceInfo info{};
  info.device_class = TENON_CLASS_SOFTWARE;
  info.name = "Old loops";
  info.driver = "old 1";
  info.pci_address = "";
  info.types = 1 << TENON_TYPE_F32 | 1 << TENON_TYPE_F16 | 1 << TENON_TYPE_BF16 |
               1 << TENON_TYPE_I32 | 1 << TENON_TYPE_I64;
  info.memory_bytes = info.max_allocation_bytes = info.max_binding_bytes = kMemoryBytes;
  info.compute_units = 1;
  return info;
}

constexpr auto release = [](auto* handle) { delete handle; };
constexpr auto succeed = [](auto...) -> TenonStatus { return TENON_OK; };

const TenonPlugin kTable{
    .size = sizeof(TenonPlugin),
    .abi_major = TENON_ABI_MAJOR,
    .abi_minor = TENON_ABI_MINOR,
    .ir_version = TENON_IR_VERSION,
    .rank = TENON_RANK_VENDOR,
    .name = "old",
    .version = "1.0",
    .instance_create =
        [](auto* host, auto** made, auto* count) {
          *made = new TenonInstance{*host};
          *count = 1;
          return succeed();
        },
    .instance_release = release,
    .device_info =
        [](auto* instance, auto index, auto* info) {
          return guarded(instance, [&] {
            demand(index == 0, "there is one device");
            write_sized(info, description());
          });
        },
    .device_create =
        [](auto* instance, auto index, auto** made) {
          return guarded(instance, [&] {
            demand(index == 0, "there is one device");
            *made = new TenonDevice{*instance};
          });
        },
    .device_release = release,
    .buffer_create =
        [](auto* device, uint64_t bytes, auto** made) {
          return guarded(device, [&] {
            demand(bytes <= kMemoryBytes, "the device is too small", TENON_OUT_OF_MEMORY);
            *made = new TenonBuffer{
                std::make_shared<Memory>(Memory{std::unique_ptr<char[]>(new char[bytes]), bytes})};
          });
        },
    .buffer_release = release,
    .queue_create =
        [](auto* device, auto** made) {
          *made = new TenonQueue{*device};
          return succeed();
        },
    .queue_release = release,
    .queue_finish = succeed,
    .write =
        [](auto* queue, TenonRegion to, const void* from, uint64_t bytes) {
          return guarded(queue, [&] { std::memcpy(address(to, bytes), from, bytes); });
        },
    .read =
        [](auto* queue, void* to, TenonRegion from, uint64_t bytes) {
          return guarded(queue, [&] { std::memcpy(to, address(from, bytes), bytes); });
        },
    .copy =
        [](auto* queue, TenonRegion to, TenonRegion from, uint64_t bytes) {
          return guarded(queue,
                         [&] { std::memcpy(address(to, bytes), address(from, bytes), bytes); });
        },
    .fill =
        [](auto* queue, TenonRegion to, uint8_t value, uint64_t bytes) {
          return guarded(queue, [&] { std::memset(address(to, bytes), value, bytes); });
        },
    .event_record =
        [](auto*, auto** made) {
          *made = new TenonEvent;
          return succeed();
        },
    .event_release = release,
    .event_wait = succeed,
    .queue_wait = succeed,
    .propose =
        [](auto* device, auto* request, TenonCandidateSink sink, void* user) {
          return guarded(device, [&] {
            read_request(*request);
            const TenonCandidate only{sizeof only, 0, "loops", 0, nullptr, 0, sizeof(TenonAxis)};
            sink(user, &only);
          });
        },
    .prepare =
        [](auto* device, auto* request, const char* id, auto*, auto, auto** made, auto* info) {
          return guarded(device, [&] {
            demand(std::strcmp(id, "loops") == 0, "there is no such candidate");
            *made = new TenonKernel{read_request(*request)};
            write_sized(info, TenonKernelInfo{0, 1, 0, 0});
          });
        },
    .kernel_release = release,
    .bind =
        [](auto* kernel, auto* tensors, auto count, auto stride, auto, auto, auto** made) {
          *made = new TenonBinding{kernel->op, {}};
          for (const TenonTensorHandle& each : read_array(tensors, count, stride)) {
            (*made)->places.emplace_back(*each.data.buffer, each.data.offset);
          }
          return succeed();
        },
    .binding_release = release,
    .launch =
        [](auto* queue, auto* binding, const int64_t* symbols, uint32_t count) {
          return guarded(queue, [&] { launch_binding(*binding, symbols, count); });
        },
    .extension = nullptr};

}  // namespace

const TenonPlugin* tenon_plugin(uint32_t /*host_abi_major*/, uint32_t /*host_abi_minor*/) {
  return &kTable;
}
