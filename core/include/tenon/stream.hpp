// The C++ layer over stream.h. The functions of ops.hpp take a stream's values as they take a
// graph's.
#pragma once

#include "tenon/value.hpp"

namespace tenon {

class Stream {
 public:
  explicit Stream(const Context& context)
      : context_(context),
        owner_{{}, detail::make(tenon_stream_release, tenon_stream_create, context.get())} {}

  /// It shares the tensor's memory.
  Value value(const Tensor& tensor) const {
    TenonValueId id = -1;
    check(tenon_stream_tensor(get(), tensor.get(), &id));
    return owner_.adopt(id);
  }
  template <class Element>
  Value value(const Shape& shape, const std::vector<Element>& elements) const {
    return value(Tensor(context_, shape, elements));
  }
  Value apply(const char* op, const std::vector<Value>& inputs,
              const std::vector<Argument>& arguments = {}) const {
    return owner_.apply(op, inputs, arguments);
  }

  /// Rejects a value of a graph, or of another stream.
  TenonValueId id_of(const Value& value) const { return owner_.id_of(value); }
  void flush() const { check(tenon_stream_flush(get())); }
  TenonStreamStatistics statistics() const {
    TenonStreamStatistics now{};
    now.size = sizeof now;
    check(tenon_stream_statistics(get(), &now));
    return now;
  }
  TenonStream* get() const { return owner_.stream.get(); }

 private:
  Context context_;
  detail::Owner owner_;
};

}  // namespace tenon
