// Tensors in device memory.
#pragma once

#include <initializer_list>
#include <span>
#include <type_traits>

#include "tenon/runtime.hpp"

namespace tenon {

using Shape = std::vector<int64_t>;

template <class Element>
constexpr TenonType type_of() {
  if constexpr (std::is_same_v<Element, float>) {
    return TENON_TYPE_F32;
  } else if constexpr (std::is_same_v<Element, int8_t>) {
    return TENON_TYPE_I8;
  } else if constexpr (std::is_same_v<Element, uint8_t>) {
    return TENON_TYPE_U8;
  } else if constexpr (std::is_same_v<Element, int16_t>) {
    return TENON_TYPE_I16;
  } else if constexpr (std::is_same_v<Element, int32_t>) {
    return TENON_TYPE_I32;
  } else if constexpr (std::is_same_v<Element, double>) {
    return TENON_TYPE_F64;
  } else {
    static_assert(std::is_same_v<Element, int64_t>, "Tenon has no such element type");
    return TENON_TYPE_I64;
  }
}

namespace detail {

template <class Element>
void require_type(TenonType type) {
  if (type != type_of<Element>()) {
    throw Error(TENON_INVALID_ARGUMENT, std::string("the tensor holds ") + tenon_type_name(type) +
                                            ", not " + tenon_type_name(type_of<Element>()));
  }
}

}  // namespace detail

class Tensor {
 public:
  /// No tensor: as the output of a run, it is replaced by a new one.
  Tensor() = default;
  /// Takes over a tensor of the C API.
  explicit Tensor(TenonTensor* tensor) : handle_(tensor, tenon_tensor_release) {}
  Tensor(const Context& context, TenonType type, const Shape& shape)
      : handle_(detail::make(tenon_tensor_release, tenon_tensor_create, context.get(), type,
                             shape.data(), detail::count(shape))) {}
  template <class Element>
  Tensor(const Context& context, const Shape& shape, const std::vector<Element>& elements)
      : Tensor(context, type_of<Element>(), shape) {
    write(std::span(elements));
  }
  /// Without this, `{3}` before `int64_t` elements would be a type, and the elements a shape.
  template <class Element>
  Tensor(const Context& context, std::initializer_list<int64_t> shape,
         const std::vector<Element>& elements)
      : Tensor(context, Shape(shape), elements) {}

  TenonType type() const { return info().type; }
  Shape shape() const { return {info().shape, info().shape + info().rank}; }
  uint64_t bytes() const { return info().bytes; }

  Tensor view(uint64_t byte_offset, TenonType type, const Shape& shape) const {
    TenonTensor* view = nullptr;
    check(tenon_tensor_view(get(), byte_offset, type, shape.data(), detail::count(shape), &view));
    return Tensor(view);
  }

  /// Both copy the tensor's bytes as they are.
  template <class Element, size_t Extent>
  void write(std::span<Element, Extent> source) const {
    check(tenon_tensor_write(get(), source.data(), source.size_bytes()));
  }
  template <class Element, size_t Extent>
  void read(std::span<Element, Extent> target) const {
    check(tenon_tensor_read(get(), target.data(), target.size_bytes()));
  }
  void copy_within(uint64_t target_offset, uint64_t source_offset, uint64_t count) const {
    check(tenon_tensor_copy_within(get(), target_offset, source_offset, count));
  }
  template <class Element>
  std::vector<Element> to_vector() const {
    detail::require_type<Element>(type());
    std::vector<Element> elements(bytes() / sizeof(Element));
    read(std::span(elements));
    return elements;
  }

  TenonTensor* get() const { return handle_.get(); }

 private:
  const TenonTensorInfo& info() const {
    if (!handle_) {
      throw Error(TENON_INVALID_ARGUMENT, "the tensor is empty");
    }
    return *tenon_tensor_info(get());
  }

  std::shared_ptr<TenonTensor> handle_;
};

namespace detail {

/// `handles` is the caller's, so that a run need not allocate.
inline TenonTensor** gather_handles(std::span<const Tensor> inputs, std::span<const Tensor> outputs,
                                    std::vector<TenonTensor*>& handles) {
  handles.clear();
  for (const auto tensors : {inputs, outputs}) {
    for (const Tensor& tensor : tensors) {
      handles.push_back(tensor.get());
    }
  }
  return handles.data();
}

/// Calls a function like tenon_executable_run, and takes over the outputs that it makes.
template <class Run, class Object>
void run(Run call, Object* object, std::span<const Tensor> inputs, std::span<Tensor> outputs,
         std::vector<TenonTensor*>& handles) {
  TenonTensor** results = gather_handles(inputs, outputs, handles) + inputs.size();
  check(call(object, handles.data(), count(inputs), results, count(outputs)));
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].get() == nullptr) {
      outputs[i] = Tensor(results[i]);
    }
  }
}

}  // namespace detail
}  // namespace tenon
