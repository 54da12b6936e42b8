// How objects are shared with Python: each belongs to a context or a graph, which one thread uses
// at a time. None waits for that, or computes, while it holds the GIL.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <functional>
#include <mutex>
#include <optional>

#include "log.hpp"
#include "tenon/tenon.hpp"

namespace tenon::python {

namespace nb = nanobind;

using MutexHandle = std::shared_ptr<std::recursive_mutex>;

/// To let go of a Python object needs the GIL, and may take another mutex. So the library's
/// last release only notes it here, and it is done once this thread holds the GIL and no lock.
struct Releases {
  Releases() = default;
  Releases(const Releases&) = delete;
  Releases& operator=(const Releases&) = delete;
  ~Releases() {
    for (const std::function<void()>& release : std::exchange(pending, {})) {
      release();
    }
    deliver_log();
  }

  static inline thread_local std::vector<std::function<void()>> pending;
};

/// Calls `work` without the GIL. Where Ctrl-C or a callback's exception has cancelled it, that is
/// raised.
template <class Work>
auto locked(const MutexHandle& mutex, Work&& work) {
  const Releases releases;
  try {
    const nb::gil_scoped_release released;
    const std::scoped_lock lock(*mutex);
    return work();
  } catch (const Error& error) {
    if (error.status() == TENON_CANCELLED && PyErr_Occurred() != nullptr) {
      throw nb::python_error();
    }
    throw;
  }
}

template <class Object>
class Held {
 public:
  Held(MutexHandle mutex, Object object)
      : mutex_(std::move(mutex)), object_(std::make_unique<Object>(std::move(object))) {}
  Held(Held&&) noexcept = default;
  ~Held() {
    if (object_) {
      locked(mutex_, [this] { object_.reset(); });
    }
  }

  const MutexHandle& mutex() const { return mutex_; }
  Object& operator*() const { return *object_; }
  Object* operator->() const { return object_.get(); }

  /// What `make` gives, under the same mutex.
  template <class Make>
  auto beside(Make&& make) const {
    return Held<decltype(make())>(mutex_, locked(mutex_, make));
  }

 private:
  MutexHandle mutex_;
  std::unique_ptr<Object> object_;
};

/// A context, and the stream of its lazy tensors.
struct Place {
  Context context;
  Stream stream;
  std::shared_ptr<void> watcher;
};

using HeldPlace = Held<Place>;
using HeldValue = Held<Value>;

/// The caller holds the place's lock.
inline std::vector<Tensor> tensors_of(const HeldPlace& place,
                                      const std::vector<HeldValue*>& inputs) {
  std::vector<Tensor> tensors;
  for (const HeldValue* input : inputs) {
    if (input != nullptr) {
      place->stream.id_of(**input);
    }
    tensors.push_back(input != nullptr ? (**input).tensor() : Tensor());
  }
  return tensors;
}

/// Runs `executable`, which is an Executable or an OnnxSession, on values of a place's stream.
template <class Runnable>
std::vector<HeldValue> run_on(const HeldPlace& place, Runnable& executable,
                              const std::vector<HeldValue*>& inputs) {
  std::vector<Value> values = locked(place.mutex(), [&] {
    std::vector<Value> results;
    for (const Tensor& output : executable(tensors_of(place, inputs))) {
      results.push_back(place->stream.value(output));
    }
    return results;
  });
  std::vector<HeldValue> outputs;
  for (Value& value : values) {
    outputs.emplace_back(place.mutex(), std::move(value));
  }
  return outputs;
}

nb::list describe(const TenonPlanInfo& plan);

void bind_contexts(nb::module_& module);
void bind_values(nb::module_& module);
void bind_models(nb::module_& module);

}  // namespace tenon::python
