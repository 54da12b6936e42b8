// A stage: the nodes of a graph from one on, as far as they run without the host. It is imported as
// one of Tenon's graphs, and again for inputs that none of its imports serves.
#pragma once

#include <list>
#include <random>

#include "onnx/index_checks.hpp"
#include "onnx/signature.hpp"
#include "tenon/executable.hpp"

namespace tenon::models::onnx {

/// Is shown each executable of a run, with the values of its symbols.
using Inspector = std::function<void(const Executable&, const std::vector<int64_t>&)>;

/// What all stages of a session share.
struct Setting {
  Context context;
  std::shared_ptr<const File> file;
  TenonPrecision precision;
  /// Random ops draw from a key of the session's, and the number of times that they have run.
  int32_t key = std::bit_cast<int32_t>(std::random_device()());
  uint32_t draws = 0;
  /// If set, the model's last stage is shown to it and does not run.
  const Inspector* inspector = nullptr;
};

class Stage {
 public:
  /// With `only`, it has no nodes and gives that constant.
  Stage(Setting& setting, Names& names, size_t first, Slot* only = nullptr)
      : setting_(setting), names_(names), first_(first), only_(only) {}

  /// Fills the slots of what later nodes need, and returns the number of the first of those. That
  /// is its own first if only the host can run it. The model's last stage fills `results` instead,
  /// as tenon_executable_run does.
  size_t run(std::span<TenonTensor*> results);

 private:
  struct Output {
    Slot* slot;
    TenonType type;
    Dims shape;
    std::shared_ptr<const Numbers> known;  // in place of a tensor
  };
  struct Import {
    Signature signature{};
    size_t end = 0;
    bool is_last = false;
    std::vector<Output> outputs{};
    std::optional<IndexChecks> checks{};
    std::optional<Executable> executable{};            // unless the host knows all outputs
    std::optional<std::pair<size_t, Tensor>> noise{};  // its place among the inputs
  };

  Import& import_for_inputs();
  Import import_somehow();
  Import import(Bounds bounds);
  void add_outputs(Import& made, Builder& builder,
                   const std::function<Term(const std::string&)>& term);
  /// That of the last run, if nothing else holds it. It keeps the run's replay valid.
  static TenonTensor* old_tensor(const Import& chosen, const Output& output);
  void launch(Import& chosen, Executable& executable, std::span<TenonTensor*> results);
  void take_outputs(const Import& chosen, std::span<TenonTensor*> results);

  Setting& setting_;
  Names& names_;
  size_t first_;
  Slot* only_;
  LargestSizes largest_;
  bool needs_fixed_sizes_ = false;
  std::list<Import> imports_;    // the latest first
  uint64_t constant_bytes_ = 0;  // of the latest
  // Kept, so that a run need not allocate.
  std::vector<const TenonTensor*> inputs_;
  std::vector<TenonTensor*> targets_;  // null where the run makes a tensor
  std::vector<TenonTensor*> outputs_;
  std::vector<Tensor> temporary_;
};

/// Gives a constant's slot its value, unless it has that.
void compute_constant(Setting& setting, Names& names, Slot& slot);

}  // namespace tenon::models::onnx
