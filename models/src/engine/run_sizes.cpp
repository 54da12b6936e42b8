#include "engine/run_sizes.hpp"

#include <algorithm>
#include <array>

namespace tenon::models {
namespace {

int64_t next_multiple(int64_t count, int64_t step) { return (count + step - 1) / step * step; }

int64_t decoding_size(int64_t count) {
  return next_multiple(count, count <= 8 ? 1 : count <= 64 ? 8 : count <= 128 ? 16 : 32);
}

/// Beside a prompt, a few more rows of logits cost little.
int64_t mixed_sequences(int64_t count) {
  int64_t size = 16;
  while (size < count) {
    size *= 4;
  }
  return size;
}

int64_t mixed_tokens(int64_t count) {
  constexpr std::array<int64_t, 8> kSizes{16, 32, 64, 128, 192, 256, 384, 512};
  return count <= kSizes.back() ? *std::ranges::lower_bound(kSizes, count)
                                : next_multiple(count, 64);
}

}  // namespace

RunSize padded_size(RunSize size, const RunLimits& limits) {
  if (size.tokens == size.sequences) {
    const int64_t count = std::min(decoding_size(size.sequences), limits.sequences);
    return {count, count, count};
  }
  if (limits.ragged_tokens == 0 || size.rows != size.sequences) {
    return size;
  }
  const int64_t sequences = std::min(mixed_sequences(size.sequences), limits.sequences);
  // As many tokens as sequences would mean one of each.
  const int64_t tokens = mixed_tokens(std::max(size.tokens, sequences + 1));
  return {sequences, std::min(tokens, limits.ragged_tokens), sequences};
}

std::vector<RunSize> usual_sizes(const RunLimits& limits) {
  std::vector<RunSize> sizes;
  const auto add = [&](int64_t sequences, int64_t tokens) {
    const RunSize size = padded_size({sequences, tokens, sequences}, limits);
    if (std::ranges::count(sizes, size) == 0) {
      sizes.push_back(size);
    }
  };
  add(1, 1);
  add(1, limits.chunk);
  for (int64_t count = limits.sequences; count > 1; --count) {
    add(count, count);
  }
  const bool ragged = limits.ragged_tokens > 0;
  for (int64_t sequences = ragged ? limits.sequences : 1; sequences > 0; --sequences) {
    const int64_t most = ragged ? limits.ragged_tokens : limits.chunk;
    for (int64_t tokens = most; tokens > sequences; tokens -= 16) {
      add(sequences, tokens);
    }
  }
  return sizes;
}

}  // namespace tenon::models
