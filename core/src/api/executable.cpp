// The C API: executables.
#include "api/handles.hpp"
#include "tenon/sdk/sized.hpp"

using namespace tenon;
using namespace tenon::core;

namespace {

/// In a request, MIXED allows 8-bit activations. In the API, only INT8 does.
TenonPrecision precision_for_plugins(TenonPrecision asked) {
  if (asked == TENON_PRECISION_INT8) {
    return TENON_PRECISION_MIXED;
  }
  require(asked <= TENON_PRECISION_HALF, asked, " is no precision");
  return asked == TENON_PRECISION_MIXED ? TenonPrecision{TENON_PRECISION_HALF} : asked;
}

ExternalStates states_of(const TenonCompileOptions& options) {
  const std::span names = given(options.state_names, options.state_count, "state_names");
  const std::span tensors = given(options.states, options.state_count, "states");
  ExternalStates states;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::string name = given_text(names[i], "state_names");
    require(tensors[i] != nullptr, "the tensor of the state ", name, " is missing");
    require(states.emplace(name, tensors[i]->tensor).second, "the state ", name, " is given twice");
  }
  return states;
}

}  // namespace

TenonStatus tenon_executable_create(TenonContext* context, const TenonGraph* graph,
                                    const TenonCompileOptions* options,
                                    TenonExecutable** executable) {
  return api_call([&] {
    TenonExecutable*& result = given(executable, "executable");
    Graph copy = given(graph, "graph").graph;
    const std::shared_ptr<Context>& target = given(context, "context").context;
    CompileOptions completed = CompileOptions::of(target->runtime().settings());
    if (options != nullptr) {
      const TenonCompileOptions asked = sdk::read_sized(options);
      copy.precision = precision_for_plugins(asked.precision);
      completed.states = states_of(asked);
      const std::span expected = given(asked.expected, asked.expected_count, "expected");
      completed.expected.assign(expected.begin(), expected.end());
    }
    result = new TenonExecutable{{target, std::move(copy), std::move(completed)}};
  });
}

void tenon_executable_release(TenonExecutable* executable) { delete executable; }

TenonStatus tenon_executable_run(TenonExecutable* executable, const TenonTensor* const* inputs,
                                 uint32_t input_count, TenonTensor** outputs,
                                 uint32_t output_count) {
  return api_call([&] {
    Executable& target = given(executable, "executable").executable;
    require(output_count == target.output_count(), "the graph has ", target.output_count(),
            " outputs, and ", output_count, " were given");
    std::vector<const Tensor*>& tensors = executable->tensors;
    tensors.clear();
    for (const TenonTensor* input : given(inputs, input_count, "inputs")) {
      tensors.push_back(input != nullptr ? &input->tensor : nullptr);
    }
    const auto named_outputs = given(outputs, output_count, "outputs");
    target.context().flush_before_writing([&](const Buffer& buffer) {
      return target.is_state(buffer) || std::ranges::any_of(named_outputs, [&](const auto* each) {
               return each != nullptr && each->tensor.region.buffer == buffer;
             });
    });
    target.read_inputs(tensors);

    std::map<size_t, std::unique_ptr<TenonTensor>> made;
    for (const TenonTensor* output : named_outputs) {
      if (const size_t number = tensors.size() - input_count; output == nullptr) {
        output = (made[number] = std::make_unique<TenonTensor>(target.new_output(number))).get();
      }
      tensors.push_back(&output->tensor);
    }
    target.run(std::span(tensors).first(input_count), std::span(tensors).subspan(input_count));
    for (auto& [number, tensor] : made) {
      outputs[number] = tensor.release();
    }
  });
}

uint32_t tenon_executable_output_count(const TenonExecutable* executable) {
  return executable != nullptr ? static_cast<uint32_t>(executable->executable.output_count()) : 0;
}

TenonStatus tenon_executable_plan(TenonExecutable* executable, const int64_t* symbols,
                                  uint32_t symbol_count, const TenonPlanInfo** info) {
  return api_call([&] {
    given(info, "info") = &given(executable, "executable")
                               .executable.plan(given(symbols, symbol_count, "symbols"))
                               .info();
  });
}

TenonStatus tenon_executable_tune(TenonExecutable* executable, const int64_t* symbols,
                                  uint32_t symbol_count, TenonTuningSink sink, void* user) {
  return api_call([&] {
    given(executable, "executable")
        .executable.tune(given(symbols, symbol_count, "symbols"),
                         [&](const TenonTuningReport& report) {
                           if (sink != nullptr) {
                             sink(user, &report);
                           }
                         });
  });
}

TenonStatus tenon_executable_defer_tuning(TenonExecutable* executable, uint32_t defers) {
  return api_call([&] { given(executable, "executable").executable.defer_tuning(defers != 0); });
}

TenonStatus tenon_executable_state(TenonExecutable* executable, const char* name,
                                   TenonTensor** tensor) {
  return api_call([&] {
    TenonTensor*& result = given(tensor, "tensor");
    result =
        new TenonTensor(given(executable, "executable").executable.state(given_text(name, "name")));
  });
}
