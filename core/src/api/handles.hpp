// What the C API's opaque handles are, and how a call into it is guarded.
#pragma once

#include "exec/executable.hpp"
#include "support/error.hpp"
#include "tenon/external.h"

struct TenonRuntime {
  std::shared_ptr<const tenon::core::Runtime> runtime;
};

struct TenonContext {
  std::shared_ptr<tenon::core::Context> context;
};

struct TenonTensor {
  explicit TenonTensor(tenon::core::Tensor made)
      : tensor(std::move(made)),
        info{sizeof info, tensor.type,         static_cast<uint32_t>(tensor.shape.size()),
             0,           tensor.shape.data(), tensor.bytes()} {}

  tenon::core::Tensor tensor;
  TenonTensorInfo info;
};

struct TenonGraph {
  tenon::core::Graph graph;
  std::vector<tenon::core::View> values;
};

struct TenonExecutable {
  tenon::core::Executable executable;
  std::vector<const tenon::core::Tensor*> tensors{};  // kept, so that a run need not allocate
};

namespace tenon::core {

template <class Body>
TenonStatus api_call(Body&& body) noexcept {
  return sdk::guard(body, set_last_error);
}

template <class Pointee>
Pointee& given(Pointee* pointer, std::string_view name) {
  if (pointer == nullptr) {
    fail(TENON_INVALID_ARGUMENT, "the argument ", name, " is NULL");
  }
  return *pointer;
}

template <class Element>
std::span<Element> given(Element* first, uint32_t count, std::string_view name) {
  return count == 0 ? std::span<Element>() : std::span(&given(first, name), count);
}

inline std::string given_text(const char* characters, std::string_view name) {
  return &given(characters, name);
}

}  // namespace tenon::core
