// A model on a device, with a cache for each of its sequences.
#pragma once

#include "generation/snapshots.hpp"
#include "layers/decoder.hpp"
#include "tenon/models.h"

namespace tenon::models {

class Session {
 public:
  Session(const Context& context, const Model& model, const TenonSessionOptions& options);

  TenonSessionInfo info() const;
  int64_t vocabulary() const { return vocabulary_; }
  const TenonPlanInfo& plan(int64_t tokens) const { return executable_->plan(symbols_for(tokens)); }

  void tune(int64_t tokens, TenonTuningSink sink, void* user) const {
    const std::vector<int64_t> symbols = symbols_for(tokens);
    check(tenon_executable_tune(executable_->get(), symbols.data(), symbols.size(), sink, user));
  }

  /// `logits` is null, or has room for a row for each token.
  void feed(std::span<const int32_t> tokens, float* logits);
  void select(uint32_t sequence);
  /// Either output may be null.
  void step(std::span<const uint32_t> sequences, std::span<const int32_t> tokens,
            int32_t* likeliest, float* logits);
  void read_logits(std::span<float> logits) const;
  /// Rules out the tokens that the model never generates.
  void suppress(std::span<float> logits) const;
  int32_t likeliest() const;
  /// What recurrent and sliding layers no longer hold of that position is computed again.
  void rewind(int64_t position);

 private:
  /// The tensors of runs of one size. The inputs are views of one tensor, so one write fills them.
  struct Run {
    int64_t sequences = 0;
    int64_t tokens = 0;  // of each
    int64_t rows = 0;
    std::vector<int32_t> staged;
    std::vector<std::span<int32_t>> staged_inputs;
    Tensor all_inputs;
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;  // as in ModelOutput
  };

  struct Sequence {
    std::vector<int32_t> tokens;
    /// The tokens that the layers have taken. A rewind or a failed run may leave fewer than all,
    /// and the sequence's next run then starts by feeding the rest again.
    int64_t held = 0;
    int64_t earliest = 0;  // that the sliding layers can go on from

    int64_t position() const { return std::ssize(tokens); }
  };

  std::vector<int64_t> symbols_for(int64_t tokens) const;
  void require_room(uint32_t sequence, std::span<const int32_t> tokens) const;
  Run sized_run(int64_t sequences, int64_t tokens, int64_t rows) const;
  /// Runs tokens that follow those which the layers hold.
  const Run& execute(std::span<const uint32_t> sequences, std::span<const int32_t> tokens,
                     int64_t rows);
  /// The latest position up to this one that a rewind reaches without computing.
  int64_t resumable(uint32_t sequence, int64_t position) const;
  /// Takes the layers back to the latest position up to this one that they hold.
  void fall_back(uint32_t sequence, int64_t position);
  void catch_up(uint32_t sequence);
  const Run& submit(std::span<const uint32_t> sequences, std::span<const int32_t> tokens,
                    int64_t rows);
  const Run& last() const;
  static void read_likeliest(const Run& run, std::span<int32_t> tokens);

  Context context_;
  Tensor inputs_;  // room for the largest run
  std::optional<Executable> executable_;
  std::vector<RunInput> run_inputs_;
  CacheLayout layout_;
  std::optional<Snapshots> snapshots_;  // if there are recurrent layers
  std::vector<int32_t> suppressed_tokens_;
  TenonType cache_type_;  // of the layers whose values fit it
  CacheSettings cache_;
  int64_t vocabulary_;
  std::vector<Sequence> sequences_;
  uint32_t selected_ = 0;
  uint64_t step_weight_bytes_ = 0;
  Run single_;
  Run chunked_;
  const Run* last_ = nullptr;
};

}  // namespace tenon::models
