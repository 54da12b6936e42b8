// Where trials run: memory of its own for all that a request reads and writes. Of the user's memory
// it reads the constants, and nothing else.
#pragma once

#include "fusion/fusion.hpp"
#include "memory/binding.hpp"
#include "tuning/samples.hpp"

namespace tenon::core {

/// A kernel, and the group that it computes.
struct Part {
  const Group* group;
  Kernel kernel;
};

/// Launches that are timed together.
struct Trial {
  struct Batch {
    std::vector<TenonLaunch> launches;
    Replay replay;
  };

  std::vector<Binding> bindings;
  std::vector<std::vector<int64_t>> symbols;
  std::vector<Batch> batches;
  int64_t runs_in_batch = 1;
};

class Workbench {
 public:
  /// `regions` has the places of the constants that are at hand, and may be empty.
  Workbench(const Device& device, const Graph& graph, std::span<const Region> regions);

  /// Gives memory to what a group touches. What it only writes starts as bytes of 255, which no
  /// finite float is.
  void provide(const Group& group);
  /// Each run takes the parts in order, at their symbols' maxima. `twins` are groups with the same
  /// request as `original`: the runs take turns among their constants, so that caches are as cold
  /// as in real use.
  Trial make_trial(std::span<const Part> parts, const Group& original,
                   std::span<const Group* const> twins, int64_t runs_in_batch);
  /// The seconds of one run, from the next batch.
  double time(const Trial& trial);
  Bytes read(StorageId storage) const;

 private:
  void fill(StorageId storage, const Bytes& sample);
  void pack(const Group& group, size_t operand);
  void submit(const Trial::Batch& batch) const;

  const Device& device_;
  const Graph& graph_;
  std::vector<Region> regions_;
  size_t turn_ = 0;
};

/// The seconds of one run of a graph of one node, with the plugin's own choice; 0 if it has none.
double time_alone(const Device& device, Graph graph, int64_t runs);

}  // namespace tenon::core
