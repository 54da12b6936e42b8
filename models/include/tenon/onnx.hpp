// The C++ layer over onnx.h, which states each contract.
#pragma once

#include "tenon/onnx.h"
#include "tenon/tensor.hpp"

namespace tenon {

class OnnxModel {
 public:
  explicit OnnxModel(const std::string& path)
      : handle_(detail::make(tenon_onnx_model_release, tenon_onnx_model_open, path.c_str())) {}
  explicit OnnxModel(std::span<const std::byte> bytes)
      : handle_(detail::make(tenon_onnx_model_release, tenon_onnx_model_from_bytes, bytes.data(),
                             bytes.size())) {}

  OnnxModel with_outputs(const std::vector<std::string>& names) const {
    std::vector<const char*> pointers;
    pointers.reserve(names.size());
    for (const std::string& name : names) {
      pointers.push_back(name.c_str());
    }
    OnnxModel chosen = *this;
    chosen.handle_ = detail::make(tenon_onnx_model_release, tenon_onnx_model_with_outputs, get(),
                                  pointers.data(), detail::count(pointers));
    return chosen;
  }

  std::vector<TenonOnnxPort> inputs() const { return detail::list(tenon_onnx_model_input, get()); }
  std::vector<TenonOnnxPort> outputs() const {
    return detail::list(tenon_onnx_model_output, get());
  }
  std::vector<std::string> files() const {
    std::vector<std::string> paths;
    while (const char* path = tenon_onnx_model_file(get(), detail::count(paths))) {
      paths.emplace_back(path);
    }
    return paths;
  }
  TenonOnnxModel* get() const { return handle_.get(); }

 private:
  std::shared_ptr<TenonOnnxModel> handle_;
};

class OnnxSession {
 public:
  OnnxSession(const Context& context, const OnnxModel& model,
              TenonPrecision precision = TENON_PRECISION_MIXED)
      : output_count_(model.outputs().size()) {
    const TenonCompileOptions options{sizeof options, precision, nullptr, nullptr, 0, 0, nullptr};
    handle_ = detail::make(tenon_onnx_session_release, tenon_onnx_session_create, context.get(),
                           model.get(), &options);
  }

  /// Submits a run into the caller's tensors. Empty ones are replaced by new ones.
  void run(std::span<const Tensor> inputs, std::span<Tensor> outputs) {
    detail::run(tenon_onnx_session_run, get(), inputs, outputs, handles_);
  }
  /// Submits a run into new tensors.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) {
    std::vector<Tensor> outputs(output_count_);
    run(inputs, outputs);
    return outputs;
  }

  const TenonPlanInfo& plan(const std::vector<Tensor>& inputs) {
    const TenonPlanInfo* info = nullptr;
    check(tenon_onnx_session_plan(get(), detail::gather_handles(inputs, {}, handles_),
                                  detail::count(inputs), &info));
    return *info;
  }
  /// `report` takes a `const TenonTuningReport&`.
  template <class Report>
  void tune(const std::vector<Tensor>& inputs, Report report) {
    detail::with_sink<TenonTuningReport>(report, tenon_onnx_session_tune, get(),
                                         detail::gather_handles(inputs, {}, handles_),
                                         detail::count(inputs));
  }
  TenonOnnxSession* get() const { return handle_.get(); }

 private:
  size_t output_count_;
  std::shared_ptr<TenonOnnxSession> handle_;
  std::vector<TenonTensor*> handles_;
};

}  // namespace tenon
