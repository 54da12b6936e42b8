// The C++ layer over external.h, which states each contract.
#pragma once

#include "tenon/external.h"
#include "tenon/tensor.hpp"

namespace tenon {

inline Context context_on_stream(const Runtime& runtime, const std::string& device, void* stream) {
  return Context::share(detail::make(tenon_context_release, tenon_context_create_on_stream,
                                     runtime.get(), runtime.find_device(device).id, stream)
                            .get());
}

inline void* stream_of(const Context& context) {
  void* stream = nullptr;
  check(tenon_context_stream(context.get(), &stream));
  return stream;
}

inline void signal(const Context& context, void* stream) {
  check(tenon_context_signal(context.get(), stream));
}

/// `owner` keeps the memory alive.
inline Tensor wrap(const Context& context, void* address, TenonType type, const Shape& shape,
                   std::shared_ptr<const void> owner = {}) {
  TenonTensor* tensor = nullptr;
  auto* kept = owner.use_count() > 0 ? new std::shared_ptr<const void>(std::move(owner)) : nullptr;
  check(tenon_tensor_wrap(context.get(), address, type, shape.data(), detail::count(shape),
                          kept != nullptr ? detail::release_owner : nullptr, kept, &tensor));
  return Tensor(tensor);
}

inline void* address_of(const Tensor& tensor) {
  void* address = nullptr;
  check(tenon_tensor_address(tensor.get(), &address));
  return address;
}

}  // namespace tenon
