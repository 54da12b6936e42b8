// A model on a device, with a paged cache. It turns a batch into one write and one run.
#pragma once

#include "engine/run_sizes.hpp"
#include "engine/scheduler.hpp"
#include "generation/compiling.hpp"

namespace tenon::models {

class Runner {
 public:
  Runner(const Context& context, const Model& model, const TenonSessionOptions& options);

  const CacheSettings& settings() const { return cache_; }
  PrefixCache::Sizes cache_sizes() const;
  /// False for a processor, which computes during the call that submits a run.
  bool is_asynchronous() const;

  void defer_tuning(bool defers) const;
  void plan(RunSize size) const { executable_->plan(symbols_of(size)); }
  void tune(RunSize size, TenonTuningSink sink, void* user) const {
    const auto symbols = symbols_of(size);
    check(tenon_executable_tune(executable_->get(), symbols.data(), symbols.size(), sink, user));
  }
  void copy_page(int32_t target, int32_t source, bool slides) const;

  /// Returns the output's row of the batch's first part. The rows before it are padding.
  int64_t submit(const Batch& batch);
  /// Of the latest run.
  const Tensor& output(ModelOutput which) const { return outputs_[which]; }
  /// Waits. `which` has floats.
  std::vector<float> read_rows(ModelOutput which, int64_t first, int64_t count) const;

 private:
  std::vector<int64_t> symbols_of(RunSize size) const;
  /// Where each input starts in `all_inputs_`.
  std::vector<int64_t> offsets_for(RunSize size) const;
  void resize(RunSize size);
  void stage(const Batch& batch, RunSize own);

  Context context_;
  CacheSettings cache_;
  int64_t vocabulary_;
  int64_t width_;
  std::optional<Executable> executable_;
  std::vector<RunInput> run_inputs_;
  CacheLayout layout_;
  std::vector<Tensor> paged_states_;  // as in the layout
  /// The runs' tensors are views of these, so they stay in place and one write fills the inputs.
  Tensor all_inputs_;
  std::vector<Tensor> all_outputs_;
  std::vector<int32_t> staged_;

  RunSize size_;  // that the rest are for
  std::vector<int64_t> offsets_;
  Tensor written_;
  std::vector<Tensor> inputs_;
  std::vector<Tensor> outputs_;
};

}  // namespace tenon::models
