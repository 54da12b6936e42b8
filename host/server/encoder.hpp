// An ONNX encoder of texts, such as BERT: from token ids to one vector.
#pragma once

#include <span>

#include "tenon/models.hpp"
#include "tenon/onnx.hpp"

namespace tenon::host {

/// The inputs and the output of such a model.
struct EncoderPorts {
  /// Throws if the model is no encoder of texts.
  explicit EncoderPorts(const OnnxModel& model);

  enum class Input { Tokens, Mask, Zeros, Positions };
  std::vector<std::pair<Input, TenonType>> inputs;
  size_t output = 0;
  bool has_mask = false;
  int64_t fixed_batch = 0;  // or 0, if each run chooses it
  int64_t fixed_length = 0;
};

class Encoder {
 public:
  /// `pooling` is "mean", "first" or "last".
  Encoder(const Context& context, const OnnxModel& model, TenonPrecision precision,
          std::string pooling)
      : context_(context),
        ports_(model),
        session_(context, model, precision),
        pooling_(std::move(pooling)) {}

  /// Whether `next` can run in one batch with `count` texts, the longest of which has `longest`.
  bool can_join(size_t count, size_t longest, size_t next) const;
  std::vector<std::vector<float>> embed(std::span<const Tokens> texts);

 private:
  Tensor input_of(EncoderPorts::Input input, TenonType type, std::span<const Tokens> texts,
                  const Shape& shape) const;

  Context context_;
  EncoderPorts ports_;
  OnnxSession session_;
  std::string pooling_;
};

}  // namespace tenon::host
