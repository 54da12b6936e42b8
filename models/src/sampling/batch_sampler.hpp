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
  /// Waits, and gives a token or one of pick.hpp's failures for each row.
  std::vector<int32_t> pick(const Tensor& logits, std::span<const Pick> picks);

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
  Tensor tokens_;
};

}  // namespace tenon::models
