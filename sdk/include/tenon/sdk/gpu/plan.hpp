// From a request to its candidates, and from a candidate to its dispatches.
//
// A plugin derives from Target. It gives the kernel files that kernels.hpp asks for, and its own
// strategies for matmul (product.hpp) and attention (attention.hpp).
#pragma once

#include "tenon/sdk/emit.hpp"
#include "tenon/sdk/forms.hpp"
#include "tenon/sdk/gpu/dispatch.hpp"

namespace tenon::sdk::gpu {

class Attention;
class IndexedProduct;
class Plan;
class Product;
class Source;
class Windows;
struct Run;

/// A candidate, with what adds its dispatches to a plan. That may decline a schedule.
struct Strategy {
  Candidate candidate;
  std::function<void(Plan&, const Schedule&)> add;
};

/// The best guess comes first.
using Strategies = std::vector<Strategy>;

/// tenon_embed_kernels() lists a plugin's in "kernel_files.inc":
///
///   constexpr KernelFile kKernelFiles[]{
///   #include "kernel_files.inc"
///   };
struct KernelFile {
  std::string_view name;  // without its extension
  std::string_view text;
};

/// What kernels are made for.
class Target {
 public:
  virtual ~Target() = default;

  /// Adds what each kernel starts with: at least the memory functions that source.hpp lists.
  virtual void begin(Source& source) const = 0;
  /// With none, a form runs as its parts.
  virtual Strategies matmul_strategies(const Plan& plan, const Product& product) const = 0;
  virtual Strategies attention_strategies(const Plan&, const Attention&) const { return {}; }
  /// By default, the SDK's kernels of experts.hpp.
  virtual Strategies indexed_matmul_strategies(const Plan& plan,
                                               const IndexedProduct& product) const;
  /// By default, `tiled_convolution_strategy` of windows.hpp.
  virtual Strategies convolution_strategies(const Plan& plan, const Windows& windows) const;
  /// By default, `stepwise_strategies` of kernels.hpp.
  virtual Strategies linear_attention_strategies(const Plan& plan, const Node& node) const;
  /// By default, `emitted_strategies` of kernels.hpp, for the device's widest planes.
  virtual Strategies program_strategies(const Plan& plan, const Node& program) const;
  /// By default, `lane_group_strategies` of kernels.hpp.
  virtual Strategies row_strategies(const Plan& plan, const RowForm& form) const;
  /// Declines a dispatch whose arguments are more than the API passes to a kernel.
  virtual void check_arguments(const Dispatch&) const {}

  /// Whether the plugin reads a packed value. By default it reads the layout of split_layout.hpp.
  virtual bool reads_layout(const Value& value) const;
  /// Statements that read any other layout, as `load` in access.hpp gives them.
  virtual std::string load_packed(Source& source, int32_t value, const Run& run,
                                  const std::string& array) const;

  /// The text of the plugin's file of that name, or else of the SDK's.
  std::string_view kernel_file(std::string_view name) const;
  /// The greatest power of two, up to `wanted`, that a cube's size may be.
  int64_t cube_size(int64_t wanted) const;

  std::span<const KernelFile> kernel_files;
  Dialect dialect{};
  TenonDeviceInfo device{};  // its features and limits
  /// Its f32 arithmetic takes subnormals as zero. Then `begin` defines tn_gradual_NAME, which MAPs
  /// call for floor, ceil, sqrt, rsqrt, pow, the numeric opcodes but remainder, and comparisons.
  /// ROPE calls tn_gradual_rotate_pair. Kernels see this as the macro TN_FLUSHES.
  bool flushes_subnormals = false;
  /// It has the files "lane_groups" and "shared_memory" of kernels.hpp. Without them the ops of
  /// ABI 1.1 and a HeadsForm are declined.
  bool runs_hybrid_ops = false;
  /// Its attention kernels apply a soft cap and sinks, as attention.hpp has them.
  bool applies_caps_and_sinks = false;
  /// They also take the parts of a ragged attention, and an FP8 cache.
  bool attends_ragged_and_fp8 = false;
};

/// Work in the making.
class Plan {
 public:
  Plan(const Request& planned, const Target& planned_target)
      : request(planned), target(planned_target) {}

  const Value& value(int32_t index) const { return request.values[index]; }
  Place place(int32_t index, Part part = Part::Data) const {
    return in_scratch_.contains(index) ? in_scratch_.at(index) : Place{part, index};
  }
  Place reserve_scratch(int64_t bytes);
  Place reserve_persistent(int64_t bytes);
  /// A new dense value in scratch memory. Its rows are padded to a multiple of `row_multiple`.
  int32_t add_scratch_value(TenonType type, std::vector<Dim> shape, int64_t row_multiple = 1);
  /// Moves an internal value to scratch memory.
  void materialize(int32_t index);
  /// From now on the value is a dense copy of it in scratch memory. Adds the dispatch that makes
  /// it.
  void replace_by_copy(int32_t index, TenonType type);
  /// Whether a value that the request writes may share this one's memory.
  bool overwritten(int32_t index) const;
  /// The greatest product of these sizes; it saturates.
  int64_t largest_count(std::span<const Dim> sizes) const;
  /// Adds the dispatches of the first strategy, at its default schedule.
  void add_default(const Strategies& strategies) {
    strategies.at(0).add(*this, strategies[0].candidate.default_schedule());
  }

  Request request;
  const Target& target;
  Work work;

 private:
  /// Puts the last value, which is in scratch memory, in the place of this one.
  void replace_by_last(int32_t index);

  std::map<int32_t, Place> in_scratch_;
};

/// Declines what the target cannot compute.
std::vector<Candidate> candidates_for(const Request& request, const Target& target);
/// The work does not refer to the request.
Work work_for(const Request& request, const Target& target, const std::string& candidate,
              const Schedule& schedule);

/// A device whose kernels are the planner's, and whose packed layout is that of split_layout.hpp.
class PlanningDevice : public Device {
 public:
  std::vector<Candidate> propose(const Request& request) override;
  std::shared_ptr<Kernel> prepare(const Request& request, const Candidate& candidate,
                                  const Schedule& schedule) override {
    return load(request, work_for(request, target(), candidate.id, schedule));
  }
  Estimate estimate(const Request& request, const Candidate& candidate, const Schedule& schedule,
                    SymbolValues symbols) override {
    return work_for(request, target(), candidate.id, schedule).estimate(symbols);
  }
  Layout choose_layout(std::span<const Use> uses) override;

 protected:
  virtual const Target& target() const = 0;
  virtual std::shared_ptr<Kernel> load(const Request& request, Work work) = 0;
  /// If so, `propose` plans the first candidate, in order to decline what `prepare` would.
  virtual bool may_have_too_many_arguments(const Request&) const { return false; }
};

/// An axis of those `values` that are at most `most`, whose default is the nearest to `usual`.
Axis axis_of(std::string name, std::vector<int64_t> values, int64_t usual,
             int64_t most = INT64_MAX);
/// Leaves each axis only its default, for work too small to repay the compiling of a search.
void fix_schedule(Candidate& candidate);

}  // namespace tenon::sdk::gpu
