// A plan: a placed graph for one range of its symbols, fused, compiled and given memory.
#pragma once

#include "fusion/fusion.hpp"
#include "memory/residents.hpp"

namespace tenon::core {

/// Kernels by device and request, shared by the plans of an executable.
using KernelCache = std::map<std::pair<size_t, std::string>, Kernel>;

class Plan {
 public:
  /// `graph` has its symbols narrowed to the plan's ranges.
  Plan(Graph graph, Context& context, const Residents& residents, KernelCache& kernels, bool fuse);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Ties an input or an output to memory.
  void attach(StorageId storage, const Region& region);
  /// Submits the steps. `declared` has a value for each declared symbol.
  void run(std::span<const int64_t> declared);

  const TenonPlanInfo& info() const { return info_; }

 private:
  struct Step {
    Group group;
    const Device* device = nullptr;
    const Kernel* kernel = nullptr;  // null for a transfer
    Region scratch{};
    Region persistent{};
    Binding binding{};  // null until bound, and when an operand has moved
    std::vector<int64_t> symbols{};
    std::string ops{};
    TenonLaunchInfo info{};
  };

  /// Steps that follow one another on one device, or one transfer.
  struct Segment {
    size_t first;
    size_t count;
    Replay replay{};
  };

  void compile(KernelCache& kernels);
  void assign_memory();
  void describe(const Residents& residents);
  void bind(Step& step);
  void update(std::span<const int64_t> declared);
  void transfer(const Node& node);

  Graph graph_;
  Context& context_;
  std::vector<Step> steps_;
  std::vector<Segment> segments_;
  std::vector<Region> regions_;                // of each storage
  std::vector<std::vector<size_t>> touching_;  // the steps that use each input and output
  std::vector<int64_t> symbols_;
  std::vector<TenonLaunch> launches_;  // one for each step
  std::vector<std::byte> staging_;
  int runs_unchanged_ = 0;
  std::vector<const TenonLaunchInfo*> launch_infos_;
  TenonPlanInfo info_{};
};

}  // namespace tenon::core
