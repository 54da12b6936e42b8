// The module, devices and contexts, and tensors to and from DLPack.
#include <nanobind/ndarray.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "locking.hpp"
#include "tenon/external.hpp"

namespace tenon::python {
namespace {

/// DLPack's code and bits for each TenonType, from F32 on.
constexpr std::array<std::pair<uint8_t, uint8_t>, 11> kDlpackTypes{{{2, 32},
                                                                    {2, 16},
                                                                    {4, 16},
                                                                    {10, 8},
                                                                    {12, 8},
                                                                    {6, 8},
                                                                    {0, 8},
                                                                    {1, 8},
                                                                    {0, 16},
                                                                    {0, 32},
                                                                    {0, 64}}};

/// Lets Python's signal handlers run, and tells the application's callback.
struct Watcher {
  using Clock = std::chrono::steady_clock;

  bool operator()(std::string_view stage, uint64_t done, uint64_t total) {
    if (!progress.is_valid() && Clock::now() < next) {
      return true;
    }
    next = Clock::now() + std::chrono::milliseconds(50);
    const nb::gil_scoped_acquire held;
    try {
      return PyErr_CheckSignals() == 0 &&
             (!progress.is_valid() ||
              !progress(std::string(stage), done, total).is(nb::bool_(false)));
    } catch (nb::python_error& error) {
      error.restore();
      return false;
    }
  }

  nb::object progress;
  Clock::time_point next{};
};

template <class Object>
std::shared_ptr<Object> under_gil(Object object) {
  return {new Object(std::move(object)),
          [](Object* owned) { Releases::pending.emplace_back([owned] { delete owned; }); }};
}

HeldPlace open_place(const std::vector<std::string>& settings, std::optional<uintptr_t> stream,
                     const nb::object& progress) {
  const auto watcher = under_gil(Watcher{progress.is_none() ? nb::object() : progress});
  const MutexHandle mutex = std::make_shared<std::recursive_mutex>();
  return {mutex, locked(mutex, [&] {
            const Runtime runtime(settings, note_log);
            const Context context =
                stream ? context_on_stream(runtime, "", reinterpret_cast<void*>(*stream))
                       : Context(runtime);
            context.watch(*watcher);
            return Place{context, Stream(context), watcher};
          })};
}

auto describe_device(const TenonDeviceEntry& device) {
  constexpr std::array kClasses{"discrete", "integrated", "cpu", "software"};
  const TenonDeviceInfo& info = *device.info;
  return std::tuple(std::string(device.id), nb::bytes(info.name),
                    kClasses.at(info.device_class - TENON_CLASS_DISCRETE), nb::bytes(info.driver),
                    info.memory_bytes, device.hardware, info.native_number);
}

TenonType type_of_array(const nb::ndarray<nb::ro>& array) {
  const auto* found =
      std::ranges::find(kDlpackTypes, std::pair(array.dtype().code, array.dtype().bits));
  if (found == kDlpackTypes.end() || array.dtype().lanes != 1) {
    throw nb::type_error("Tenon has no such element type");
  }
  return static_cast<TenonType>(found - kDlpackTypes.begin() + TENON_TYPE_F32);
}

/// Any order of the axes is a view, and so is an address that the device takes only rounded down.
HeldValue share_array(const HeldPlace& place, const nb::ndarray<nb::ro>& array) {
  const TenonType type = type_of_array(array);
  std::vector<size_t> order(array.ndim());
  std::ranges::generate(order, [axis = size_t{0}]() mutable { return axis++; });
  std::ranges::stable_sort(order, std::greater(), [&](size_t axis) { return array.stride(axis); });
  Shape shape(order.size());
  Dims back(order.size(), 0);
  int64_t count = 1;
  for (size_t i = order.size(); i-- > 0; count *= shape[i]) {
    shape[i] = static_cast<int64_t>(array.shape(order[i]));
    back[order[i]] = static_cast<int64_t>(i);
    if (shape[i] > 1 && array.size() > 0 && array.stride(order[i]) != count) {
      throw nb::buffer_error("the array has gaps or repeats: make it contiguous first");
    }
  }
  const auto owner = under_gil(array);
  auto* address = static_cast<char*>(const_cast<void*>(array.data()));
  const auto skipped = static_cast<int64_t>(reinterpret_cast<uintptr_t>(address) % 256);
  const int64_t start = skipped / static_cast<int64_t>(array.itemsize());
  return place.beside([&] {
    try {
      return permute(place->stream.value(wrap(place->context, address, type, shape, owner)), back);
    } catch (const Error& error) {
      if (error.status() != TENON_DECLINED || skipped == 0) {
        throw;
      }
    }
    const Value all =
        place->stream.value(wrap(place->context, address - skipped, type, {start + count}, owner));
    return permute(reshape(slice(all, 0, start, count), {shape.begin(), shape.end()}), back);
  });
}

nb::ndarray<> lend_array(const HeldPlace& place, const HeldValue& value, std::pair<int, int> device,
                         std::optional<uintptr_t> stream) {
  auto tensor = std::make_unique<Held<Tensor>>(value.beside([&] { return value->tensor(); }));
  void* address = locked(place.mutex(), [&] {
    if (stream) {
      signal(place->context, reinterpret_cast<void*>(*stream));
    }
    return address_of(**tensor);
  });
  const Shape shape = (*tensor)->shape();
  const std::vector<size_t> sizes(shape.begin(), shape.end());
  const auto [code, bits] = kDlpackTypes.at((*tensor)->type() - TENON_TYPE_F32);
  const nb::capsule owner(tensor.release(),
                          [](void* held) noexcept { delete static_cast<Held<Tensor>*>(held); });
  return {address, sizes.size(),    sizes.data(), owner,
          nullptr, {code, bits, 1}, device.first, device.second};
}

using Bytes = nb::ndarray<uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;
using GivenBytes = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig, nb::device::cpu>;

Value copied_constant(const Graph& graph, const std::string& name, TenonType type,
                      const Shape& shape, const GivenBytes& bytes) {
  const auto copy =
      std::make_shared<std::vector<uint8_t>>(bytes.data(), bytes.data() + bytes.size());
  return graph.constant(name, {.type = type,
                               .shape = shape,
                               .data = std::as_bytes(std::span(*copy)),
                               .owner = copy,
                               .immutable = true});
}

void bind_states(nb::module_& module) {
  nb::class_<Held<Tensor>>(module, "State")
      .def_static("create",
                  [](const HeldPlace& place, TenonType type, const Shape& shape) {
                    return place.beside([&] { return Tensor(place->context, type, shape); });
                  })
      .def("write",
           [](const Held<Tensor>& state, const HeldValue& value) {
             locked(state.mutex(), [&] {
               std::vector<std::byte> bytes(state->bytes());
               value->tensor().read(std::span(bytes));
               state->write(std::span(bytes));
             });
           })
      .def("copy", [](const Held<Tensor>& state, const HeldPlace& place) {
        return place.beside([&] {
          const Value source = place->stream.value(*state);
          return source.owner().apply("copy", {&source, 1}, {});
        });
      });
}

}  // namespace

void bind_contexts(nb::module_& module) {
  using namespace nb::literals;
  module.attr("version") = tenon_version();
  module.def("devices", [] {
    const Runtime runtime;
    nb::list all;
    for (const TenonDeviceEntry& device : runtime.devices()) {
      all.append(describe_device(device));
    }
    return all;
  });
  nb::class_<HeldPlace>(module, "Place")
      .def_static("open", open_place, "settings"_a, "stream"_a.none(), "progress"_a.none())
      .def("device",
           [](const HeldPlace& place) { return describe_device(place->context.device()); })
      .def("submit",
           [](const HeldPlace& place) { locked(place.mutex(), [&] { place->stream.flush(); }); })
      .def("finish",
           [](const HeldPlace& place) { locked(place.mutex(), [&] { place->context.finish(); }); })
      .def("memory",
           [](const HeldPlace& place) {
             return std::pair(place->context.memory().used, place->context.memory().budget);
           })
      .def("stream",
           [](const HeldPlace& place) {
             return reinterpret_cast<uintptr_t>(stream_of(place->context));
           })
      .def("upload",
           [](const HeldPlace& place, TenonType type, const Shape& shape, const GivenBytes& bytes) {
             return place.beside([&] {
               const Tensor tensor(place->context, type, shape);
               tensor.write(std::span(bytes.data(), bytes.size()));
               return place->stream.value(tensor);
             });
           })
      .def("download",
           [](const HeldPlace& place, const HeldValue& value, const Bytes& bytes) {
             locked(place.mutex(), [&] {
               check(tenon_stream_read(place->stream.get(), place->stream.id_of(*value),
                                       bytes.data(), bytes.size()));
             });
           })
      .def("share", share_array)
      .def("lend", lend_array, "value"_a, "device"_a, "stream"_a.none());
  bind_states(module);
  module.def("constant", [](const Held<Graph>& graph, const std::string& name, TenonType type,
                            const Shape& shape, const GivenBytes& bytes) {
    return graph.beside([&] { return copied_constant(*graph, name, type, shape, bytes); });
  });
  module.def("constant_beside", [](const HeldValue& value, TenonType type, const Shape& shape,
                                   const GivenBytes& bytes) {
    return value.beside([&] { return copied_constant(Graph::of(*value), "", type, shape, bytes); });
  });
}

}  // namespace tenon::python

NB_MODULE(_native, module) {
  // Objects that are alive at exit are no leak of the user's.
  nanobind::set_leak_warnings(false);
  const nanobind::exception<tenon::Error> error(module, "Error", PyExc_RuntimeError);
  tenon::python::bind_values(module);
  tenon::python::bind_contexts(module);
  tenon::python::bind_models(module);
}
