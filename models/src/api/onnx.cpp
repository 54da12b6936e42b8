// The C API: ONNX models and sessions.
#include "tenon/onnx.h"

#include <deque>

#include "api/boundary.hpp"
#include "onnx/lowering.hpp"
#include "onnx/session.hpp"
#include "onnx/support.hpp"

using namespace tenon::models;

struct TenonOnnxModel {
  std::shared_ptr<const onnx::File> file;
  std::vector<std::string> paths = file->inputs.paths();
  std::deque<std::vector<const char*>> size_names{};
  std::vector<TenonOnnxPort> inputs{};
  std::vector<TenonOnnxPort> outputs{};

  std::vector<TenonOnnxPort> describe(const std::vector<onnx::Port>& ports) {
    std::vector<TenonOnnxPort> described;
    for (const onnx::Port& port : ports) {
      std::vector<const char*>& names = size_names.emplace_back();
      std::ranges::transform(port.size_names, std::back_inserter(names),
                             [](const std::string& name) { return name.c_str(); });
      described.push_back({sizeof(TenonOnnxPort), port.type(),
                           port.has_shape ? static_cast<int32_t>(port.shape.size()) : -1, 0,
                           port.name.c_str(), port.shape.data(), names.data()});
    }
    return described;
  }
};

struct TenonOnnxSession {
  onnx::Session session;
};

namespace {

TenonOnnxModel* model_of(onnx::File file) {
  onnx::require_supported(file);
  auto model = std::make_unique<TenonOnnxModel>(
      TenonOnnxModel{std::make_shared<onnx::File>(std::move(file))});
  model->inputs = model->describe(model->file->graph.inputs);
  model->outputs = model->describe(model->file->graph.outputs);
  return model.release();
}

}  // namespace

const char* tenon_onnx_op(uint32_t index) {
  const char* name = nullptr;
  api_call({}, [&] {
    name = index < onnx::all_ops().size() ? std::next(onnx::all_ops().begin(), index)->first.c_str()
                                          : nullptr;
  });
  return name;
}

TenonStatus tenon_onnx_model_open(const char* path, TenonOnnxModel** model) {
  return api_call({path, model}, [&] { *model = model_of(onnx::File(path)); });
}

TenonStatus tenon_onnx_model_from_bytes(const void* bytes, uint64_t count, TenonOnnxModel** model) {
  return api_call({bytes, model}, [&] {
    *model = model_of(onnx::File(std::span(static_cast<const std::byte*>(bytes), count)));
  });
}

TenonStatus tenon_onnx_model_with_outputs(const TenonOnnxModel* model, const char* const* names,
                                          uint32_t count, TenonOnnxModel** chosen) {
  return api_call({model, chosen}, [&] {
    require(count == 0 || (names != nullptr && std::count(names, names + count, nullptr) == 0),
            "the name of an output is NULL");
    *chosen =
        model_of(onnx::with_outputs(*model->file, std::vector<std::string>(names, names + count)));
  });
}

void tenon_onnx_model_release(TenonOnnxModel* model) { delete model; }

const TenonOnnxPort* tenon_onnx_model_input(const TenonOnnxModel* model, uint32_t index) {
  return model != nullptr && index < model->inputs.size() ? &model->inputs[index] : nullptr;
}

const TenonOnnxPort* tenon_onnx_model_output(const TenonOnnxModel* model, uint32_t index) {
  return model != nullptr && index < model->outputs.size() ? &model->outputs[index] : nullptr;
}

const char* tenon_onnx_model_file(const TenonOnnxModel* model, uint32_t index) {
  return model != nullptr && index < model->paths.size() ? model->paths[index].c_str() : nullptr;
}

TenonStatus tenon_onnx_session_create(TenonContext* context, const TenonOnnxModel* model,
                                      const TenonCompileOptions* options,
                                      TenonOnnxSession** session) {
  return api_call({context, model, session}, [&] {
    require(completed(options).state_count == 0, "an ONNX model has no states");
    *session = new TenonOnnxSession{
        {tenon::Context::share(context), model->file, completed(options).precision}};
  });
}

void tenon_onnx_session_release(TenonOnnxSession* session) { delete session; }

TenonStatus tenon_onnx_session_run(TenonOnnxSession* session, const TenonTensor* const* inputs,
                                   uint32_t input_count, TenonTensor** outputs,
                                   uint32_t output_count) {
  return api_call({session},
                  [&] { session->session.run({inputs, input_count}, {outputs, output_count}); });
}

TenonStatus tenon_onnx_session_plan(TenonOnnxSession* session, const TenonTensor* const* inputs,
                                    uint32_t input_count, const TenonPlanInfo** info) {
  return api_call({session, info}, [&] { *info = &session->session.plan({inputs, input_count}); });
}

TenonStatus tenon_onnx_session_tune(TenonOnnxSession* session, const TenonTensor* const* inputs,
                                    uint32_t input_count, TenonTuningSink sink, void* user) {
  return api_call({session}, [&] {
    session->session.inspect({inputs, input_count}, [&](const tenon::Executable& executable,
                                                        const std::vector<int64_t>& symbols) {
      tenon::check(tenon_executable_tune(executable.get(), symbols.data(),
                                         tenon::detail::count(symbols), sink, user));
    });
  });
}
