// A routine: a segment that has been fused and compiled, and runs on any tensors of its form.
#pragma once

#include "exec/executable.hpp"
#include "stream/segment.hpp"

namespace tenon::core {

class Routine {
 public:
  /// An input or an output: a part of a local's memory.
  struct Port {
    int32_t local;
    size_t part;
    StorageId storage;
    uint64_t bytes;
  };

  /// Without `search`, each op runs alone.
  Routine(const std::shared_ptr<Context>& context, const Segment& segment, CompileOptions options,
          bool search);

  /// Whether the numbers that fusion relied on, such as a norm's epsilon, are the same.
  bool suits(const Segment& segment) const;
  Plan& plan() const { return *plan_; }
  /// The memory that it keeps alive.
  uint64_t bytes() const { return bytes_; }

  std::vector<Port> inputs;
  std::vector<Port> outputs;

 private:
  Graph graph_of(const Segment& segment, std::span<const int32_t> blocks);

  std::optional<Executable> executable_;
  Plan* plan_ = nullptr;
  std::vector<Scalar> pinned_;
  uint64_t bytes_ = 0;
};

}  // namespace tenon::core
