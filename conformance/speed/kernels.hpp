// The standard kernels whose speed a report gives.
#pragma once

#include "harness/problem.hpp"

namespace tenon::conformance {

/// What limits a kernel: memory's bandwidth, or the rate of arithmetic on one type.
enum class Resource { Memory, F32, F16 };

/// A large problem's data is that of a small one, its tile, repeated. So the reference computes
/// only the tile, and still gives every element of the large result.
struct ProblemSize {
  int64_t size;
  bool tile;

  /// The length of an axis along which the data repeats with this period.
  int64_t repeating(int64_t period) const { return tile ? std::min(size, period) : size; }
};

struct StandardKernel {
  std::string name;
  Resource resource;
  /// Sizes are the powers of two from the first to the second.
  int64_t least_size;
  int64_t most_size;
  /// Its operands are dense, and the last is the only output. Each repeats along its first axis
  /// only, but for the result of a matmul.
  std::function<void(Problem&, ProblemSize)> build;
  /// The ABI's `copy` takes the place of the problem's node.
  bool is_transfer = false;

  Problem problem(ProblemSize extent) const;
  /// At that size: the bytes of all operands, or the multiplications and additions of a matmul.
  double amount(int64_t size) const;
};

const std::vector<StandardKernel>& standard_kernels();

/// The bytes of a dense operand, and of all that a request has.
uint64_t dense_bytes(const sdk::Value& value);
uint64_t dense_bytes(const sdk::Request& request);

}  // namespace tenon::conformance
