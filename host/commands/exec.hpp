// An ONNX model with its inputs, as the command line names them.
#pragma once

#include "commands/commands.hpp"
#include "tenon/onnx.hpp"

namespace tenon::host {

bool names_onnx(const Options& options);

struct OnnxJob {
  /// With `made_up`, an input that is not given is zeros. Its first size is then 1 if that is free,
  /// and its other free ones are `options.length`.
  OnnxJob(const Options& options, bool made_up);

  Context context;
  OnnxModel model;
  OnnxSession session;
  std::vector<Tensor> inputs;
  std::vector<std::string> files;  // all that were read
};

}  // namespace tenon::host
