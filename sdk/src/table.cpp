// The ABI's required entry points, over the classes of backend.hpp.
#include <algorithm>

#include "handles.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::sdk::detail {
namespace {

template <class Handle>
void release(Handle* handle) {
  delete handle;
}

void require_device(const Root& root, uint32_t index) {
  require(index < root.instance->device_count(), "there is no device ", index, ": the plugin has ",
          root.instance->device_count());
}

TenonStatus device_info(TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
  return call(*instance->root, [&] {
    require_device(*instance->root, index);
    write_sized(info, instance->root->instance->device_info(index));
  });
}

TenonStatus device_create(TenonInstance* instance, uint32_t index, TenonDevice** device) {
  return call(*instance->root, [&] {
    require_device(*instance->root, index);
    const auto opening =
        std::make_shared<Opening>(Opening{instance->root, instance->root->instance->open(index)});
    *device = new TenonDevice{{opening, opening->device}};
  });
}

TenonStatus buffer_create(TenonDevice* device, uint64_t bytes, TenonBuffer** buffer) {
  return call(device, [&] {
    if (bytes > uint64_t{1} << 56) {
      fail(TENON_OUT_OF_MEMORY, "no device holds a buffer of ", bytes, " bytes");
    }
    *buffer = new TenonBuffer{{device->opening, device->inner->allocate(bytes)}, bytes};
  });
}

TenonStatus queue_create(TenonDevice* device, TenonQueue** queue) {
  return call(device,
              [&] { *queue = new TenonQueue{{device->opening, device->inner->create_queue()}}; });
}

TenonStatus queue_finish(TenonQueue* queue) {
  return call(queue, [&] { queue->inner->finish(); });
}

TenonStatus write(TenonQueue* queue, TenonRegion target, const void* source, uint64_t bytes) {
  return call(queue, [&] {
    const Region region = checked(*queue->opening, target, bytes);
    if (bytes > 0) {
      queue->inner->write(region, {static_cast<const std::byte*>(source), bytes});
    }
  });
}

TenonStatus read(TenonQueue* queue, void* target, TenonRegion source, uint64_t bytes) {
  return call(queue, [&] {
    const Region region = checked(*queue->opening, source, bytes);
    if (bytes > 0) {
      queue->inner->read({static_cast<std::byte*>(target), bytes}, region);
    }
  });
}

TenonStatus copy(TenonQueue* queue, TenonRegion target, TenonRegion source, uint64_t bytes) {
  return call(queue, [&] {
    const Region to = checked(*queue->opening, target, bytes);
    const Region from = checked(*queue->opening, source, bytes);
    require(to.buffer != from.buffer || to.offset >= from.offset + bytes ||
                from.offset >= to.offset + bytes,
            "the two ranges of a copy overlap");
    if (bytes > 0) {
      queue->inner->copy(to, from, bytes);
    }
  });
}

TenonStatus fill(TenonQueue* queue, TenonRegion target, uint8_t value, uint64_t bytes) {
  return call(queue, [&] {
    const Region region = checked(*queue->opening, target, bytes);
    if (bytes > 0) {
      queue->inner->fill(region, value, bytes);
    }
  });
}

TenonStatus event_record(TenonQueue* queue, TenonEvent** event) {
  return call(queue,
              [&] { *event = new TenonEvent{{queue->opening, queue->inner->record(false)}}; });
}

TenonStatus event_wait(TenonEvent* event) {
  return call(event, [&] { event->inner->wait(); });
}

TenonStatus queue_wait(TenonQueue* queue, TenonEvent* event) {
  return call(queue, [&] { queue->inner->wait(sibling(*queue, event, "event")); });
}

std::vector<Candidate> candidates_for(Device& device, const Request& request) {
  for (const Value& value : request.values) {
    if (value.layout != 0 && !device.extensions().packing) {
      decline("the layout ", value.layout, " is unknown");
    }
  }
  return device.propose(request);
}

TenonStatus propose(TenonDevice* device, const TenonRequest* request, TenonCandidateSink sink,
                    void* user) {
  return call(device, [&] {
    for (const Candidate& each : candidates_for(*device->inner, Request::from_abi(request))) {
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
  });
}

TenonStatus prepare(TenonDevice* device, const TenonRequest* request, const char* id,
                    const int64_t* schedule, uint32_t axis_count, TenonKernel** kernel,
                    TenonKernelInfo* info) {
  return call(device, [&] {
    auto prepared = std::make_shared<Prepared>(Prepared{Request::from_abi(request), nullptr});
    const Candidate candidate =
        scheduled(*device->inner, prepared->request, id, {schedule, axis_count});
    prepared->kernel =
        device->inner->prepare(prepared->request, candidate, {schedule, schedule + axis_count});
    const Kernel& made = *prepared->kernel;
    write_sized(info, {0, made.dispatch_count, made.scratch_bytes, made.persistent_bytes});
    *kernel = new TenonKernel{{device->opening, std::move(prepared)}};
  });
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
  auto& bytes = bound.buffer_bytes.emplace_back(std::array<uint64_t, 2>{tensor.data.buffer->bytes});
  if (!value.scheme || value.layout != 0) {
    return;
  }
  if (value.scheme->scale_type != TENON_TYPE_NONE) {
    operand.scales = checked(opening, tensor.scales, 0);
    bytes[1] = tensor.scales.buffer->bytes;
  }
  if (const TenonType type = value.scheme->tensor_scale_type; type != TENON_TYPE_NONE) {
    operand.tensor_scale = checked(opening, tensor.tensor_scale, type_bytes(type));
  }
}

TenonStatus bind(TenonKernel* kernel, const TenonTensorHandle* tensors, uint32_t count,
                 uint32_t stride, TenonRegion scratch, TenonRegion persistent,
                 TenonBinding** binding) {
  return call(kernel, [&] {
    const Opening& opening = *kernel->opening;
    const Kernel& made = *kernel->inner->kernel;
    const size_t expected = kernel->inner->request.operand_count();
    require(count == expected, "the kernel has ", expected, " operands, and ", count,
            " were given");
    auto bound = std::make_shared<Bound>();
    bound->prepared = kernel->inner;
    for (const TenonTensorHandle& tensor : read_sized(tensors, count, stride)) {
      bind_operand(*bound, opening, tensor);
    }
    bound->workspace = {workspace(opening, scratch, made.scratch_bytes),
                        workspace(opening, persistent, made.persistent_bytes)};
    bound->binding = made.bind(bound->operands, bound->workspace[0], bound->workspace[1]);
    *binding = new TenonBinding{{kernel->opening, std::move(bound)}};
  });
}

TenonStatus launch(TenonQueue* queue, TenonBinding* binding, const int64_t* symbols,
                   uint32_t count) {
  return call(queue, [&] {
    const Bound& bound = *sibling(*queue, binding, "binding");
    check_launch(bound, {symbols, count});
    queue->inner->launch(bound.binding, {symbols, count});
  });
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
  const uint64_t size = region.buffer->bytes;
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
    const Geometry geometry = value.at(symbols);
    if (value.layout != 0 || geometry.count() == 0) {
      continue;
    }
    const std::pair<int64_t, int64_t> span = geometry.span();
    const int64_t block = value.scheme ? value.scheme->block : 1;
    const auto inside = [&](const Region& region, int64_t unit, uint64_t size) {
      const auto start = static_cast<int64_t>(region.offset);
      require(start + span.first * unit >= 0 &&
                  start + (span.second / block + 1) * unit <= static_cast<int64_t>(size),
              "operand ", i, " leaves its buffer of ", size, " bytes");
    };
    inside(bound.operands[i].data,
           value.scheme ? value.scheme->block_bytes : type_bytes(value.type),
           bound.buffer_bytes[i][0]);
    if (bound.operands[i].scales.buffer) {
      inside(bound.operands[i].scales, type_bytes(value.scheme->scale_type),
             bound.buffer_bytes[i][1]);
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
          .device_info = device_info,
          .device_create = device_create,
          .device_release = release,
          .buffer_create = buffer_create,
          .buffer_release = release,
          .queue_create = queue_create,
          .queue_release = release,
          .queue_finish = queue_finish,
          .write = write,
          .read = read,
          .copy = copy,
          .fill = fill,
          .event_record = event_record,
          .event_release = release,
          .event_wait = event_wait,
          .queue_wait = queue_wait,
          .propose = propose,
          .prepare = prepare,
          .kernel_release = release,
          .bind = bind,
          .binding_release = release,
          .launch = launch,
          .extension = find_extension};
}

}  // namespace tenon::sdk::detail
