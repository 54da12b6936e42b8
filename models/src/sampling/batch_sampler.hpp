// Picks a token for each row of logits, where those logits are.
#pragma once

#include "sampling/pick.hpp"
#include "tenon/executable.hpp"

namespace tenon::models {

class BatchSampler {
 public:
  /// `usual_adjustments` is how many a row seldom exceeds. More cost one compilation.
  BatchSampler(Context context, int64_t vocabulary, int64_t most_rows, int64_t usual_adjustments);

  /// False for a CPU, whose memory is the host's, and for a plugin that cannot run the kernels.
  bool on_device() const;
  /// On a device it does not wait. It is done with `picks` when it returns.
  void submit(const Tensor& logits, std::span<const Pick> picks);
  /// Waits, and gives a token or one of pick.hpp's failures for each row that was submitted.
  std::vector<int32_t> tokens() const;
  std::vector<int32_t> pick(const Tensor& logits, std::span<const Pick> picks) {
    submit(logits, picks);
    return tokens();
  }
  /// Compiles the kernels for so many rows.
  void prepare(int64_t rows);

 private:
  void stage(std::span<const Pick> picks);
  void compile();

  Context context_;
  int64_t vocabulary_;
  int64_t most_rows_;
  int64_t word_capacity_;
  std::vector<int32_t> staged_;
  Tensor words_;
  std::optional<Executable> executable_;
  Tensor all_tokens_;
  Tensor tokens_;  // a view of those
  std::vector<int32_t> picked_on_host_;
};

}  // namespace tenon::models
