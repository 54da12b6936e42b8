// A model on a device, with the cache of one sequence.
#pragma once

#include "families/decoder.hpp"
#include "tenon/models.h"

namespace tenon::models {

class Session {
 public:
  Session(const Context& context, const Model& model, const TenonSessionOptions& options);

  TenonSessionInfo info() const;
  int64_t vocabulary() const { return vocabulary_; }
  const TenonPlanInfo& plan(int64_t tokens) const { return executable_->plan({tokens, 1}); }

  void tune(int64_t tokens, TenonTuningSink sink, void* user) const {
    const std::array<int64_t, 2> symbols{tokens, 1};
    check(tenon_executable_tune(executable_->get(), symbols.data(), symbols.size(), sink, user));
  }

  /// `logits` is null, or has room for a row for each token.
  void feed(std::span<const int32_t> tokens, float* logits);
  void read_logits(std::span<float> logits) const;
  int32_t likeliest() const;
  void rewind(int64_t position);

 private:
  /// The tensors of runs of one size. The inputs are views of one tensor, so one write fills them.
  struct Run {
    int64_t tokens = 0;
    int64_t rows = 0;
    size_t stride = 0;  // elements from one input to the next
    std::vector<int32_t> staged;
    Tensor all_inputs;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;  // the logits, and the likeliest token of each row
  };

  void submit(std::span<const int32_t> tokens, int64_t rows);
  const Run& last() const;

  Tensor inputs_;  // room for the largest run
  std::optional<Executable> executable_;
  std::vector<LayerSettings> layers_;
  CacheSettings cache_{};
  int64_t vocabulary_;
  int64_t chunk_ = 0;
  int64_t position_ = 0;
  uint64_t step_weight_bytes_ = 0;
  uint64_t cache_row_bytes_ = 0;
  Run single_;
  Run chunked_;
  const Run* last_ = nullptr;
};

}  // namespace tenon::models
