// The ABI's required entry points, over the classes of backend.hpp.
#include <algorithm>

#include "handles.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk::detail {
namespace {

void require_device(const Root& root, uint32_t index) {
  require(index < root.instance->device_count(), "there is no device ", index, ": the plugin has ",
          root.instance->device_count());
}

void device_info(TenonInstance& instance, uint32_t index, TenonDeviceInfo* info) {
  require_device(*instance.root, index);
  write_sized(info, instance.root->instance->device_info(index));
}

void device_create(TenonInstance& instance, uint32_t index, TenonDevice** device) {
  require_device(*instance.root, index);
  const auto opening =
      std::make_shared<Opening>(Opening{instance.root, instance.root->instance->open(index)});
  *device = new TenonDevice{{opening, opening->device}};
}

void buffer_create(TenonDevice& device, uint64_t bytes, TenonBuffer** buffer) {
  if (bytes > uint64_t{1} << 56) {
    fail(TENON_OUT_OF_MEMORY, "no device holds a buffer of ", bytes, " bytes");
  }
  *buffer = new TenonBuffer{{device.opening, device.inner->allocate(bytes)}};
  (*buffer)->inner->size = bytes;
}

void queue_create(TenonDevice& device, TenonQueue** queue) {
  *queue = new TenonQueue{{device.opening, device.inner->create_queue()}};
}

void queue_finish(TenonQueue& queue) { queue.inner->finish(); }

void write(TenonQueue& queue, TenonRegion target, const void* source, uint64_t bytes) {
  const Region region = checked(*queue.opening, target, bytes);
  if (bytes > 0) {
    queue.inner->write(region, {static_cast<const std::byte*>(source), bytes});
  }
}

void read(TenonQueue& queue, void* target, TenonRegion source, uint64_t bytes) {
  const Region region = checked(*queue.opening, source, bytes);
  if (bytes > 0) {
    queue.inner->read({static_cast<std::byte*>(target), bytes}, region);
  }
}

void copy(TenonQueue& queue, TenonRegion target, TenonRegion source, uint64_t bytes) {
  const Region to = checked(*queue.opening, target, bytes);
  const Region from = checked(*queue.opening, source, bytes);
  require(to.buffer != from.buffer || to.offset >= from.offset + bytes ||
              from.offset >= to.offset + bytes,
          "the two ranges of a copy overlap");
  if (bytes > 0) {
    queue.inner->copy(to, from, bytes);
  }
}

void fill(TenonQueue& queue, TenonRegion target, uint8_t value, uint64_t bytes) {
  const Region region = checked(*queue.opening, target, bytes);
  if (bytes > 0) {
    queue.inner->fill(region, value, bytes);
  }
}

void event_record(TenonQueue& queue, TenonEvent** event) {
  *event = new TenonEvent{{queue.opening, queue.inner->record(false)}};
}

void event_wait(TenonEvent& event) { event.inner->wait(); }

void queue_wait(TenonQueue& queue, TenonEvent* event) {
  queue.inner->wait(sibling(queue, event, "event"));
}

std::vector<Candidate> candidates_for(Device& device, const Request& request) {
  for (const Value& value : request.values) {
    if (value.layout != 0 && !device.extensions().packing) {
      decline("the layout ", value.layout, " is unknown");
    }
  }
  return device.propose(request);
}

void propose(TenonDevice& device, const TenonRequest* request, TenonCandidateSink sink,
             void* user) {
  for (const Candidate& each : candidates_for(*device.inner, Request::from_abi(request))) {
    std::vector<TenonAxis> axes;
    for (const Axis& axis : each.axes) {
      axes.push_back({sizeof(TenonAxis), static_cast<uint32_t>(axis.values.size()),
                      axis.name.c_str(), axis.values.data(), axis.default_value});
    }
    const TenonCandidate candidate{
        sizeof(TenonCandidate), 0,           each.id.c_str(),
        each.features,          axes.data(), static_cast<uint32_t>(axes.size()),
        sizeof(TenonAxis)};
    sink(user, &candidate);
  }
}

void prepare(TenonDevice& device, const TenonRequest* request, const char* id,
             const int64_t* schedule, uint32_t axis_count, TenonKernel** kernel,
             TenonKernelInfo* info) {
  auto prepared = std::make_shared<Prepared>(Prepared{Request::from_abi(request), nullptr});
  const Candidate candidate =
      scheduled(*device.inner, prepared->request, id, {schedule, axis_count});
  prepared->kernel =
      device.inner->prepare(prepared->request, candidate, {schedule, schedule + axis_count});
  const Kernel& made = *prepared->kernel;
  write_sized(info, {0, made.dispatch_count, made.scratch_bytes, made.persistent_bytes});
  *kernel = new TenonKernel{{device.opening, std::move(prepared)}};
}

Region workspace(const Opening& opening, TenonRegion region, uint64_t bytes) {
  if (bytes == 0) {
    return {};
  }
  require(region.offset % 256 == 0, "a workspace must be aligned to 256 bytes");
  return checked(opening, region, bytes);
}

void bind_operand(Bound& bound, const Opening& opening, const TenonTensorHandle& tensor) {
  const size_t number = bound.operands.size();
  const Value& value = bound.prepared->request.values[number];
  require(tensor.data.offset % value.alignment == 0, "operand ", number, " is not aligned to ",
          value.alignment, " bytes");
  Tensor& operand = bound.operands.emplace_back();
  operand.data = checked(opening, tensor.data, 0);
  if (!value.scheme || value.layout != 0) {
    return;
  }
  if (value.scheme->scale_type != TENON_TYPE_NONE) {
    operand.scales = checked(opening, tensor.scales, 0);
  }
  if (const TenonType type = value.scheme->tensor_scale_type; type != TENON_TYPE_NONE) {
    operand.tensor_scale = checked(opening, tensor.tensor_scale, type_bytes(type));
  }
}

void bind(TenonKernel& kernel, const TenonTensorHandle* tensors, uint32_t count, uint32_t stride,
          TenonRegion scratch, TenonRegion persistent, TenonBinding** binding) {
  const Opening& opening = *kernel.opening;
  const Kernel& made = *kernel.inner->kernel;
  const size_t expected = kernel.inner->request.operand_count();
  require(count == expected, "the kernel has ", expected, " operands, and ", count, " were given");
  auto bound = std::make_shared<Bound>();
  bound->prepared = kernel.inner;
  for (const TenonTensorHandle& tensor : read_sized(tensors, count, stride)) {
    bind_operand(*bound, opening, tensor);
  }
  bound->workspace = {workspace(opening, scratch, made.scratch_bytes),
                      workspace(opening, persistent, made.persistent_bytes)};
  bound->binding = made.bind(bound->operands, bound->workspace[0], bound->workspace[1]);
  *binding = new TenonBinding{{kernel.opening, std::move(bound)}};
}

void launch(TenonQueue& queue, TenonBinding* binding, const int64_t* symbols, uint32_t count) {
  const Bound& bound = *sibling(queue, binding, "binding");
  check_launch(bound, {symbols, count});
  queue.inner->launch(bound.binding, {symbols, count});
}

}  // namespace

Candidate scheduled(Device& device, const Request& request, const char* id,
                    std::span<const int64_t> schedule) {
  require(id != nullptr, "the candidate is NULL");
  const std::vector<Candidate> candidates = candidates_for(device, request);
  const auto candidate = std::ranges::find(candidates, std::string_view(id), &Candidate::id);
  require(candidate != candidates.end(), "the request has no candidate ", id);
  require(schedule.size() == candidate->axes.size(), "the candidate ", id, " has ",
          candidate->axes.size(), " axes, and the schedule ", schedule.size());
  for (size_t i = 0; i < schedule.size(); ++i) {
    const Axis& axis = candidate->axes[i];
    require(std::ranges::count(axis.values, schedule[i]) > 0, "the axis ", axis.name, " of ", id,
            " has no value ", schedule[i]);
  }
  return *candidate;
}

Region checked(const Opening& opening, TenonRegion region, uint64_t bytes) {
  require(region.buffer != nullptr, "a buffer is NULL");
  require(region.buffer->opening.get() == &opening, "a buffer belongs to another device");
  const uint64_t size = region.buffer->inner->size;
  require(region.offset <= size && bytes <= size - region.offset, bytes, " bytes at offset ",
          region.offset, " leave a buffer of ", size, " bytes");
  return {region.buffer->inner, region.offset};
}

void check_launch(const Bound& bound, SymbolValues symbols) {
  const Request& request = bound.prepared->request;
  require(symbols.size() == request.symbols.size(), "the kernel has ", request.symbols.size(),
          " symbols, and ", symbols.size(), " were given");
  for (size_t i = 0; i < symbols.size(); ++i) {
    const auto [minimum, maximum, divisor] = request.symbols[i];
    require(symbols[i] >= minimum && symbols[i] <= maximum && symbols[i] % divisor == 0, "symbol ",
            i, " is ", symbols[i], ", and must be a multiple of ", divisor, " from ", minimum,
            " to ", maximum);
  }
  for (size_t i = 0; i < bound.operands.size(); ++i) {
    const Value& value = request.values[i];
    for (const bool scales : {false, true}) {
      const Region& region = scales ? bound.operands[i].scales : bound.operands[i].data;
      if (value.layout == 0 && region.buffer) {
        const auto start = static_cast<int64_t>(region.offset);
        const auto [first, end] = value.byte_range(symbols, scales);
        require(start + first >= 0 && start + end <= static_cast<int64_t>(region.buffer->size),
                "operand ", i, " leaves its buffer of ", region.buffer->size, " bytes");
      }
    }
  }
}

TenonStatus create_instance(InstanceFactory factory, const TenonHost* host,
                            TenonInstance** instance, uint32_t* device_count) {
  const Host services(host);
  return guard(
      [&] {
        auto root = std::make_shared<Root>(Root{services, nullptr});
        root->instance = factory(root->host);
        *device_count = root->instance->device_count();
        *instance = new TenonInstance{std::move(root)};
      },
      [&](const char* message) { services.set_error(message); });
}

TenonPlugin table_without_instance(const char* name, const char* version, uint32_t rank) {
  return {.size = sizeof(TenonPlugin),
          .abi_major = TENON_ABI_MAJOR,
          .abi_minor = TENON_ABI_MINOR,
          .ir_version = TENON_IR_VERSION,
          .rank = rank,
          .name = name,
          .version = version,
          .instance_create = nullptr,
          .instance_release = release,
          .device_info = entry<device_info>,
          .device_create = entry<device_create>,
          .device_release = release,
          .buffer_create = entry<buffer_create>,
          .buffer_release = release,
          .queue_create = entry<queue_create>,
          .queue_release = release,
          .queue_finish = entry<queue_finish>,
          .write = entry<write>,
          .read = entry<read>,
          .copy = entry<copy>,
          .fill = entry<fill>,
          .event_record = entry<event_record>,
          .event_release = release,
          .event_wait = entry<event_wait>,
          .queue_wait = entry<queue_wait>,
          .propose = entry<propose>,
          .prepare = entry<prepare>,
          .kernel_release = release,
          .bind = entry<bind>,
          .binding_release = release,
          .launch = entry<launch>,
          .extension = find_extension};
}

}  // namespace tenon::sdk::detail
