// An ONNX model on a device. It is lowered for the shapes that it meets: with symbols where its
// shape arithmetic allows, and else for each set of sizes.
#pragma once

#include <list>

#include "onnx/file.hpp"
#include "onnx/index_checks.hpp"
#include "tenon/executable.hpp"

namespace tenon::models::onnx {

using Inputs = std::span<const TenonTensor* const>;

class Session {
 public:
  Session(Context context, std::shared_ptr<const File> file, TenonPrecision precision)
      : context_(std::move(context)),
        file_(std::move(file)),
        precision_(precision),
        read_(file_->graph.inputs.size()) {}

  /// It is valid until the next call.
  const Executable& executable_for(Inputs inputs);
  /// As tenon_onnx_session_run.
  void run(Inputs inputs, std::span<TenonTensor*> outputs);
  /// The values of its symbols, for those inputs.
  const std::vector<int64_t>& symbols() const { return symbols_; }

 private:
  /// What an executable takes for granted about its inputs.
  struct Form {
    std::vector<Dims> shapes;
    std::vector<int64_t> maxima;  // of the symbols, which count from 0
    std::vector<std::string> names;
    std::vector<std::vector<std::byte>> contents;
  };
  struct Import {
    Form form;
    IndexChecks checks;
    Executable executable;
  };
  enum class Bounds { Roomy, Tight, None };

  void check(Inputs inputs) const;
  void read_contents(Inputs inputs);
  bool fits(const Form& form, Inputs inputs);
  Form form_of(Inputs inputs, Bounds bounds);
  Import compile(Form form) const;
  void add_executable(Inputs inputs);

  Context context_;
  std::shared_ptr<const File> file_;
  TenonPrecision precision_;
  std::vector<bool> read_;  // the inputs whose values decide a shape
  std::vector<std::vector<std::byte>> contents_;
  std::map<std::string, int64_t> largest_;  // that each named size has been
  std::list<Import> imports_;               // the latest first
  std::vector<int64_t> symbols_;
  std::vector<TenonTensor*> outputs_;  // kept, so that a run need not allocate
  uint64_t constant_bytes_ = 0;        // of the latest
};

}  // namespace tenon::models::onnx
