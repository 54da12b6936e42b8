// A plan: a placed graph for one range of its symbols, fused, compiled and given memory.
#pragma once

#include "fusion/fusion.hpp"
#include "memory/binding.hpp"
#include "memory/residents.hpp"
#include "padding/padded_tensors.hpp"

namespace tenon::core {

struct PlanOptions {
  FusionSettings fusion;
  Transforms transforms{};         // those made before the plan
  TuningBudget* budget = nullptr;  // null: no group is tuned, or looked up
  /// The earlier bindings that each step keeps, with their buffers, in case its operands move back.
  size_t spare_bindings = 0;
  bool allocates = true;  // without memory, a plan can only be asked about
};

/// The sizes that share a plan with `value`: 0, 1, ten ranges up to 512, and from there four times
/// as many each. Each range wants other kernels, and memory is planned for its top.
/// A padded graph has narrower buckets, since it computes each one's top.
sdk::Symbol bucket_of(const Graph& graph, int64_t symbol, int64_t value);

/// With each declared symbol's range narrowed to the bucket of its value.
Graph narrowed(const Graph& graph, std::span<const int64_t> declared);
/// Turns each symbol that has one value into a constant, which plugins can specialize for.
void fix_single_values(Graph& graph);

class Plan {
 public:
  /// `graph` has its symbols narrowed to the plan's ranges.
  Plan(Graph graph, Context& context, const Residents& residents, const PlanOptions& options);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  /// Ties an input or an output to memory.
  void attach(StorageId storage, const Region& region);
  /// Submits the steps. `declared` has a value for each declared symbol, and `numbers` for each
  /// slot.
  void run(std::span<const int64_t> declared, std::span<const double> numbers);

  const TenonPlanInfo& info() const { return info_; }
  /// What its kernels need beside their operands, on the context's chosen device.
  uint64_t workspace_bytes() const;

 private:
  struct Step {
    Group group;
    const Device* device = nullptr;
    std::optional<Choice> choice{};
    Kernel kernel{};  // with no handle for a transfer
    Workspace workspace{};
    Binding binding{};                 // null until bound, and when an operand has moved
    std::vector<StorageId> movable{};  // the inputs and outputs that it touches
    std::vector<std::pair<std::vector<Region>, Binding>> spare{};
    std::vector<std::pair<StorageId, HostCopy>> streamed{};  // written before each launch
    std::vector<int64_t> symbols{};
    std::string ops{};
    std::vector<uint32_t> after{};
    TenonLaunchInfo info{};
  };

  /// Steps that follow one another on one device, or one transfer. Only the first streams
  /// constants.
  struct Segment {
    size_t first;
    size_t count;
  };

  /// Sizes that a run has had since the tensors last moved.
  struct KnownSizes {
    std::vector<int64_t> symbols;
    bool recorded = false;
    std::vector<Replay> replays{};  // of each segment, or null
  };

  void fix_sizes();
  void add_steps(std::vector<Group> groups, TuningBudget* budget);
  void land_streamed(const Residents& residents);
  void compile();
  void assign_memory();
  void describe(const Residents& residents, const Transforms& transforms);
  void update(std::span<const int64_t> declared, std::span<const double> numbers);
  void recall_sizes();
  void bind(Step& step);
  void transfer(const Node& node);
  void run_step(size_t number);
  void run_traced(const Segment& segment);

  Graph graph_;
  Context& context_;
  std::vector<Step> steps_;
  std::vector<Segment> segments_;
  std::vector<Region> regions_;                // of each storage
  std::vector<std::vector<size_t>> touching_;  // the steps that use each input and output
  std::vector<int64_t> symbols_;
  std::vector<TenonLaunch> launches_;  // one for each step
  std::vector<std::byte> staging_;
  std::optional<PaddedTensors> padded_;
  bool changed_ = true;            // the tensors or the sizes, since the last run
  bool moved_ = true;              // the tensors
  std::vector<KnownSizes> known_;  // the latest first
  size_t spare_bindings_;
  std::vector<const TenonLaunchInfo*> launch_infos_;
  std::array<TenonPassInfo, kPassNames.size()> passes_{};
  std::array<const TenonPassInfo*, kPassNames.size()> pass_infos_{};
  TenonPlanInfo info_{};
};

}  // namespace tenon::core
