// The C API: tensors.
#include <algorithm>

#include "api/handles.hpp"
#include "tenon/program.h"

using namespace tenon;
using namespace tenon::core;

namespace {

Tensor described(std::shared_ptr<Context> context, TenonType type, const int64_t* shape,
                 uint32_t rank) {
  require(sdk::is_element_type(type) || (type >= TENON_TYPE_U16 && type <= TENON_TYPE_U64), type,
          " is no element type");
  require(rank <= TENON_MAX_RANK, "the rank ", rank, " is above the limit of ", TENON_MAX_RANK);
  const std::span sizes = given(shape, rank, "shape");
  Tensor tensor{std::move(context), {}, type, {sizes.begin(), sizes.end()}};
  require(std::ranges::all_of(sizes, [](int64_t size) { return size >= 0; }), tensor.describe(),
          " has a negative size");
  return tensor;
}

const Tensor& of_size(const TenonTensor* handle, const void* memory, uint64_t bytes) {
  const Tensor& tensor = given(handle, "tensor").tensor;
  if (bytes != handle->info.bytes) {
    fail(TENON_INVALID_ARGUMENT, tensor.describe(), " has ", handle->info.bytes, " bytes, and ",
         bytes, " were given");
  }
  require(memory != nullptr || bytes == 0, "the host memory is NULL");
  return tensor;
}

}  // namespace

TenonStatus tenon_tensor_create(TenonContext* context, TenonType type, const int64_t* shape,
                                uint32_t rank, TenonTensor** tensor) {
  return api_call([&] {
    TenonTensor*& result = given(tensor, "tensor");
    Tensor made = described(given(context, "context").context, type, shape, rank);
    made.region = {made.context->device().allocate_zeros(made.bytes())};
    result = new TenonTensor(std::move(made));
  });
}

TenonStatus tenon_tensor_view(const TenonTensor* tensor, uint64_t byte_offset, TenonType type,
                              const int64_t* shape, uint32_t rank, TenonTensor** view) {
  return api_call([&] {
    TenonTensor*& result = given(view, "view");
    const Tensor& whole = given(tensor, "tensor").tensor;
    Tensor part = described(whole.context, type, shape, rank);
    require(byte_offset % 256 == 0, "the offset ", byte_offset, " is no multiple of 256");
    require(byte_offset <= whole.bytes() && part.bytes() <= whole.bytes() - byte_offset,
            part.describe(), " at byte ", byte_offset, " does not fit in ", whole.describe());
    part.device = whole.device;
    part.region = whole.region + static_cast<int64_t>(byte_offset);
    result = new TenonTensor(std::move(part));
  });
}

TenonStatus tenon_tensor_wrap(TenonContext* context, void* address, TenonType type,
                              const int64_t* shape, uint32_t rank, void (*release)(void* user),
                              void* user, TenonTensor** tensor) {
  return api_call([&] {
    auto owner = release != nullptr ? std::shared_ptr<void>(user, release) : nullptr;
    TenonTensor*& result = given(tensor, "tensor");
    Tensor made = described(given(context, "context").context, type, shape, rank);
    require(reinterpret_cast<uintptr_t>(address) % sdk::type_bytes(type) == 0,
            "the address is not aligned for ", made.describe());
    made.region = {made.context->device().wrap(address, made.bytes(), std::move(owner))};
    result = new TenonTensor(std::move(made));
  });
}

TenonStatus tenon_tensor_address(const TenonTensor* tensor, void** address) {
  return api_call([&] {
    const Tensor& source = given(tensor, "tensor").tensor;
    source.require_on_device();
    given(address, "address") = source.context->device().address_of(source.region);
  });
}

void tenon_tensor_release(TenonTensor* tensor) { delete tensor; }

const TenonTensorInfo* tenon_tensor_info(const TenonTensor* tensor) {
  return tensor != nullptr ? &tensor->info : nullptr;
}

TenonStatus tenon_tensor_write(TenonTensor* tensor, const void* source, uint64_t bytes) {
  return api_call([&] {
    const Tensor& target = of_size(tensor, source, bytes);
    target.context->flush_before_writing(
        [&](const Buffer& each) { return each == target.region.buffer; });
    target.context->device(target.device).write(target.region, source, bytes);
  });
}

TenonStatus tenon_tensor_read(const TenonTensor* tensor, void* target, uint64_t bytes) {
  return api_call([&] {
    const Tensor& source = of_size(tensor, target, bytes);
    source.context->device(source.device).read(target, source.region, bytes);
  });
}

TenonStatus tenon_tensor_copy_within(TenonTensor* tensor, uint64_t target_offset,
                                     uint64_t source_offset, uint64_t bytes) {
  return api_call([&] {
    const Tensor& whole = given(tensor, "tensor").tensor;
    const auto [low, high] = std::minmax(target_offset, source_offset);
    if (high > whole.bytes() || bytes > whole.bytes() - high) {
      fail(TENON_INVALID_ARGUMENT, bytes, " bytes at byte ", high, " do not fit in ",
           whole.describe());
    }
    require(bytes <= high - low, "the ", bytes, " bytes at ", low, " overlap those at ", high);
    whole.context->flush_before_writing(
        [&](const Buffer& each) { return each == whole.region.buffer; });
    whole.context->device(whole.device)
        .copy(whole.region + static_cast<int64_t>(target_offset),
              whole.region + static_cast<int64_t>(source_offset), bytes);
  });
}

TenonStatus tenon_scene_create(const TenonTensor* triangles, TenonTensor** scene) {
  return api_call([&] {
    TenonTensor*& result = given(scene, "scene");
    const Tensor& source = given(triangles, "triangles").tensor;
    require(source.type == TENON_TYPE_F32 && source.shape.size() == 3 && source.shape[0] > 0 &&
                source.shape[1] == 3 && source.shape[2] == 3,
            "the triangles are ", source.describe(),
            ", and must be f32[count, 3, 3] of at least one");
    source.require_on_device();
    source.context->flush_before_writing([](const Buffer&) { return false; });
    Tensor made{source.context, {}, TENON_TYPE_I64, {1}};
    made.region.buffer = source.context->device().build_scene(source.region, source.shape[0]);
    result = new TenonTensor(std::move(made));
  });
}
