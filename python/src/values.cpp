// Values, graphs and executables.
#include <algorithm>

#include "locking.hpp"

namespace tenon::python {
namespace {

/// A factor, and a symbol or -1.
using Sizes = std::vector<std::pair<int64_t, int64_t>>;
using Named = std::vector<std::tuple<std::string, Sizes, double>>;

Dims dims_of(const Sizes& sizes) {
  Dims dims;
  for (const auto& [factor, symbol] : sizes) {
    dims.emplace_back(TenonDim{factor, symbol});
  }
  return dims;
}

HeldValue apply_op(const HeldValue& owner, const std::string& op,
                   const std::vector<HeldValue*>& inputs, const Named& named) {
  return owner.beside([&] {
    std::vector<Value> values;
    std::ranges::transform(inputs, std::back_inserter(values), [](const HeldValue* each) {
      return each != nullptr ? **each : Value();
    });
    std::vector<Argument> arguments;
    for (const auto& [name, list, real] : named) {
      arguments.push_back({name.c_str(), dims_of(list), real});
    }
    return owner->owner().apply(op.c_str(), values, arguments);
  });
}

std::pair<TenonType, Sizes> describe_value(const HeldValue& value) {
  return locked(value.mutex(), [&] {
    Sizes sizes;
    std::ranges::transform(value->shape(), std::back_inserter(sizes),
                           [](Dim size) { return std::pair(size.factor, size.symbol); });
    return std::pair(value->type(), sizes);
  });
}

}  // namespace

nb::list describe(const TenonPlanInfo& plan) {
  nb::list launches;
  for (const TenonLaunchInfo* launch : std::span(plan.launches, plan.launch_count)) {
    launches.append(nb::make_tuple(launch->ops, launch->kernel, launch->device));
  }
  return launches;
}

void bind_values(nb::module_& module) {
  using HeldGraph = Held<Graph>;
  using HeldExecutable = Held<Executable>;
  nb::class_<HeldValue>(module, "Value")
      .def("describe", describe_value)
      .def("number",
           [](const HeldValue& value, double number) {
             return value.beside([&] { return value->number(number); });
           })
      .def("apply", apply_op);
  nb::class_<HeldGraph>(module, "Graph")
      .def_static("create",
                  [] { return HeldGraph(std::make_shared<std::recursive_mutex>(), Graph()); })
      .def("symbol",
           [](const HeldGraph& graph, const std::string& name, int64_t minimum, int64_t maximum) {
             return locked(graph.mutex(),
                           [&] { return graph->symbol(name, minimum, maximum).symbol; });
           })
      .def("size",
           [](const HeldGraph& graph, const std::string& op, const Sizes& both) {
             const Dims sizes = dims_of(both);
             const Dim size = locked(
                 graph.mutex(), [&] { return graph->size(op.c_str(), sizes.at(0), sizes.at(1)); });
             return std::pair(size.factor, size.symbol);
           })
      .def("input",
           [](const HeldGraph& graph, const std::string& name, TenonType type, const Sizes& shape) {
             return graph.beside([&] { return graph->input(name, type, dims_of(shape)); });
           })
      .def("state",
           [](const HeldGraph& graph, const std::string& name, TenonType type, const Shape& shape) {
             return graph.beside([&] { return graph->state(name, type, shape); });
           })
      .def("output", [](const HeldGraph& graph, const std::string& name, const HeldValue& value) {
        locked(graph.mutex(), [&] { graph->output(name, *value); });
      });
  nb::class_<HeldExecutable>(module, "Executable")
      .def_static("compile",
                  [](const HeldPlace& place, const HeldGraph& graph, TenonPrecision precision,
                     const std::vector<std::pair<std::string, Held<Tensor>*>>& given) {
                    return place.beside([&] {
                      const std::scoped_lock lock(*graph.mutex());
                      Executable::States states;
                      for (const auto& [name, state] : given) {
                        states[name] = state != nullptr ? **state : Tensor();
                      }
                      return Executable(place->context, *graph, precision, states);
                    });
                  })
      .def("run",
           [](const HeldExecutable& executable, const HeldPlace& place,
              const std::vector<HeldValue*>& inputs) { return run_on(place, *executable, inputs); })
      .def("time",
           [](const HeldExecutable& executable, const HeldPlace& place,
              const std::vector<HeldValue*>& inputs, int runs) {
             return locked(place.mutex(), [&] {
               const std::vector<Tensor> tensors = tensors_of(place, inputs);
               std::vector<Tensor> outputs = (*executable)(tensors);
               executable->run(tensors, outputs);  // which records the replay
               return place->context.time([&] {
                 for (int i = 0; i < runs; ++i) {
                   executable->run(tensors, outputs);
                 }
               }) / runs;
             });
           })
      .def("tune",
           [](const HeldExecutable& executable, const Shape& symbols) {
             locked(executable.mutex(),
                    [&] { executable->tune(symbols, [](const TenonTuningReport&) {}); });
           })
      .def("plan", [](const HeldExecutable& executable, const Shape& symbols) {
        return describe(*locked(executable.mutex(), [&] { return &executable->plan(symbols); }));
      });
}

}  // namespace tenon::python
