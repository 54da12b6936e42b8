#include "exec/executable.hpp"

#include <algorithm>
#include <deque>
#include <set>

#include "exec/fitting.hpp"
#include "padding/padding.hpp"
#include "support/error.hpp"

namespace tenon::core {
namespace {

constexpr size_t kMostComparedOutputs = 64;
constexpr size_t kMostPlans = 32;

bool have_own_buffers(std::span<const Tensor* const> tensors) {
  std::set<Buffer> seen;
  return std::ranges::all_of(
      tensors, [&](const Tensor* tensor) { return seen.insert(tensor->region.buffer).second; });
}

/// The executable ends here, so only the result keeps the outputs alive.
std::deque<Tensor> run_once(const std::shared_ptr<Context>& context, Graph graph) {
  CompileOptions options;
  options.fusion.passes[static_cast<size_t>(Pass::ConstantFolding)] = false;
  Executable executable(context, std::move(graph), options);
  executable.read_inputs({});
  std::deque<Tensor> tensors;
  std::vector<const Tensor*> outputs;
  while (outputs.size() < executable.output_count()) {
    outputs.push_back(&tensors.emplace_back(executable.new_output(outputs.size())));
  }
  executable.run({}, outputs);
  context->device().finish();
  return tensors;
}

/// Runs the folded part of a graph on the CPU.
std::vector<HostData> evaluate_on(const std::shared_ptr<Context>& context, Graph graph) {
  std::vector<std::optional<Identity>> identities;
  identities.reserve(graph.outputs.size());
  for (const StorageId output : graph.outputs) {
    identities.push_back(identity_of(graph, output));
  }
  std::deque<Tensor> tensors = run_once(context, std::move(graph));
  std::vector<HostData> results;
  // The outputs may be all of a model's experts, so each is freed as soon as it has been copied.
  for (; !tensors.empty(); tensors.pop_front()) {
    const Tensor& tensor = tensors.front();
    const auto bytes = std::make_shared<std::vector<std::byte>>(tensor.bytes());
    context->device().read(bytes->data(), tensor.region, bytes->size());
    results.push_back({bytes->data(), bytes, identities[results.size()]});
  }
  return results;
}

/// Padding adds gathers and scatters. If the device declines one, exact sizes may do without it.
Graph pad_and_place(Graph graph, Context& context, const FusionSettings& fusion) {
  try {
    Graph padded = graph;
    pad_graph(padded, false);
    return fit_and_place(std::move(padded), context, fusion);
  } catch (const sdk::Error& error) {
    if (error.status() != TENON_DECLINED) {
      throw;
    }
    context.runtime().log().write(TENON_LOG_INFO,
                                  text("sizes stay exact, since with padding ", error.what()));
  }
  pad_graph(graph, true);
  return fit_and_place(std::move(graph), context, fusion);
}

}  // namespace

void Executable::mark_external_states(Graph& graph) const {
  for (const auto& given : options_.states) {
    const std::string& name = given.first;
    const Tensor& tensor = given.second;
    const auto state = std::ranges::find_if(graph.storages, [&](const Storage& each) {
      return each.kind == Storage::Kind::State && each.name == name;
    });
    require(state != graph.storages.end(), "the graph has no state ", name);
    require(tensor.context == context_, "the state ", name, " belongs to another context");
    tensor.require_on_device();
    require(tensor.type == state->type &&
                std::ranges::equal(state->shape, tensor.shape, {}, &Dim::factor),
            "the state ", name, " is ", tensor.describe(), ", and must be ",
            sdk::type_name(state->type), graph.symbols.describe(state->shape));
    for (const auto& [other_name, other] : options_.states) {
      require(&other == &tensor || !tensor.overlaps(other), "the state ", name,
              " overlaps the state ", other_name);
    }
    state->external = true;
  }
}

bool Executable::overlaps_state(const Tensor& tensor) const {
  if (!is_state(tensor.region.buffer)) {
    return false;
  }
  // Only a caller's state can be a part of its buffer.
  bool in_callers_buffer = false;
  for (const auto& [name, state] : options_.states) {
    if (state.overlaps(tensor)) {
      return true;
    }
    in_callers_buffer = in_callers_buffer || state.region.buffer == tensor.region.buffer;
  }
  return !in_callers_buffer;
}

Graph Executable::placed(Graph graph) {
  for (const int64_t symbol : graph.symbols.declared()) {
    const bool given = std::ranges::any_of(graph.inputs, [&](StorageId input) {
      return std::ranges::count(graph.storages[input].shape, symbol, &Dim::symbol) > 0;
    });
    require(given, "the symbol ", graph.symbols.name(symbol), " is the size of no input's axis");
  }
  mark_external_states(graph);
  identify_small_constants(graph);
  Evaluator evaluate;
  if (const std::optional<size_t> cpu = context_->processor()) {
    evaluate = [&, number = *cpu](Graph part) {
      return evaluate_on(
          std::make_shared<Context>(context_->shared_runtime(), context_->offer(number)),
          std::move(part));
    };
  }
  transforms_ = simplify_graph(graph, options_.fusion, evaluate);
  if (graph.symbols.count() > 0 && context_->needs_fixed_sizes()) {
    return pad_and_place(std::move(graph), *context_, options_.fusion);
  }
  return fit_and_place(std::move(graph), *context_, options_.fusion);
}

Executable::Executable(std::shared_ptr<Context> context, Graph graph, CompileOptions options)
    : context_(std::move(context)),
      options_(std::move(options)),
      graph_(placed(std::move(graph))),
      precompiler_(graph_, *context_, options_.fusion, expected_runs()),
      residents_(graph_, *context_, options_.states),
      values_(graph_.symbols.count()),
      declared_(graph_.symbols.declared().size()),
      bounds_(declared_.size()) {}

std::vector<std::vector<int64_t>> Executable::expected_runs() const {
  const std::vector<int64_t>& ids = graph_.symbols.declared();
  std::vector<std::vector<int64_t>> runs;
  for (size_t i = 0; i < options_.expected.size(); i += ids.size()) {
    require(!ids.empty() && i + ids.size() <= options_.expected.size(), "the graph has ",
            ids.size(), " symbols, and each expected run needs a value for each");
    std::vector<int64_t>& run = runs.emplace_back();
    for (const int64_t symbol : ids) {
      const sdk::Symbol range = graph_.symbols.range(symbol);
      run.push_back(std::clamp(options_.expected[i + run.size()], range.minimum, range.maximum));
    }
  }
  return runs;
}

void Executable::require_fit(std::string_view kind, StorageId id, const Tensor* tensor) const {
  const Storage& storage = graph_.storages[id];
  require(tensor->context == context_, "the ", kind, " ", storage.name,
          " belongs to another context");
  tensor->require_on_device();
  const auto same = [&](Dim dim, int64_t size) { return dim.at(values_) == size; };
  if (tensor->type != storage.type || !std::ranges::equal(storage.shape, tensor->shape, same)) {
    std::string symbols;
    for (const Dim dim : storage.shape) {
      if (!dim.constant() && values_[dim.symbol] >= 0) {
        symbols += text(symbols.empty() ? " with " : ", ", graph_.symbols.name(dim.symbol), " = ",
                        values_[dim.symbol]);
      }
    }
    fail(TENON_INVALID_ARGUMENT, "the ", kind, " ", storage.name, " is ", tensor->describe(),
         ", and must be ", sdk::type_name(storage.type), graph_.symbols.describe(storage.shape),
         symbols);
  }
}

void Executable::read_inputs(std::span<const Tensor* const> inputs) {
  require(inputs.size() == graph_.inputs.size(), "the graph has ", graph_.inputs.size(),
          " inputs, and ", inputs.size(), " were given");
  std::ranges::fill(values_, -1);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Storage& storage = graph_.storages[graph_.inputs[i]];
    require(inputs[i] != nullptr, "the input ", storage.name, " is missing");
    for (size_t axis = 0; axis < std::min(storage.shape.size(), inputs[i]->shape.size()); ++axis) {
      if (const Dim dim = storage.shape[axis]; !dim.constant() && values_[dim.symbol] < 0) {
        values_[dim.symbol] = inputs[i]->shape[axis] / dim.factor;
      }
    }
    require_fit("input", graph_.inputs[i], inputs[i]);
  }
  std::ranges::transform(graph_.symbols.declared(), declared_.begin(),
                         [&](int64_t id) { return values_[id]; });
  plan(declared_);  // checks the ranges
  graph_.symbols.complete(values_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    require_fit("input", graph_.inputs[i], inputs[i]);
  }
}

Tensor Executable::tensor_for(StorageId id, const Region& region) const {
  Tensor tensor{context_, region, graph_.storages[id].type, {}, graph_.storages[id].device};
  for (const Dim dim : graph_.storages[id].shape) {
    tensor.shape.push_back(dim.at(values_));
  }
  return tensor;
}

bool Executable::makes_room_for(const sdk::Error& error) {
  if (error.status() != TENON_OUT_OF_MEMORY || plans_.empty()) {
    return false;
  }
  plans_.clear();
  context_->device().finish();  // their work holds their memory
  return true;
}

Tensor Executable::new_output(size_t number) {
  const StorageId id = graph_.outputs[number];
  const auto allocate = [&] { return context_->device().allocate(graph_.bytes(id, values_)); };
  try {
    return tensor_for(id, {allocate()});
  } catch (const sdk::Error& error) {
    if (!makes_room_for(error)) {
      throw;
    }
  }
  return tensor_for(id, {allocate()});
}

void Executable::run(std::span<const Tensor* const> inputs,
                     std::span<const Tensor* const> outputs) {
  const auto in_state = [&](const Tensor* tensor) { return overlaps_state(*tensor); };
  // Comparing all pairs of very many outputs would take too long.
  const bool apart = outputs.size() > kMostComparedOutputs && have_own_buffers(outputs);
  for (size_t i = 0; i < outputs.size(); ++i) {
    require_fit("output", graph_.outputs[i], outputs[i]);
    const auto refuse_overlap = [&](std::string_view kind, StorageId id, const Tensor* other) {
      if (outputs[i]->overlaps(*other)) {
        fail(TENON_INVALID_ARGUMENT, "the output ", graph_.storages[graph_.outputs[i]].name, " ",
             outputs[i]->describe(), " overlaps the ", kind, " ", graph_.storages[id].name, " ",
             other->describe());
      }
    };
    for (size_t j = 0; j < inputs.size(); ++j) {
      refuse_overlap("input", graph_.inputs[j], inputs[j]);
    }
    for (size_t j = 0; !apart && j < i; ++j) {
      refuse_overlap("output", graph_.outputs[j], outputs[j]);
    }
    require(!in_state(outputs[i]), "the output ", graph_.storages[graph_.outputs[i]].name,
            " overlaps a state");
  }
  require(std::ranges::none_of(inputs, in_state), "an input overlaps a state of the executable");
  Plan& chosen = plan(declared_);
  for (size_t i = 0; i < inputs.size(); ++i) {
    chosen.attach(graph_.inputs[i], inputs[i]->region);
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    chosen.attach(graph_.outputs[i], outputs[i]->region);
  }
  chosen.run(declared_, {});
}

void Executable::find_bounds(std::span<const int64_t> declared) {
  const std::vector<int64_t>& ids = graph_.symbols.declared();
  require(declared.size() == ids.size(), "the graph has ", ids.size(), " symbols, and ",
          declared.size(), " were given");
  for (size_t i = 0; i < ids.size(); ++i) {
    const sdk::Symbol range = graph_.symbols.range(ids[i]);
    require(declared[i] >= range.minimum && declared[i] <= range.maximum, "the symbol ",
            graph_.symbols.name(ids[i]), " is ", declared[i], ", and must be from ", range.minimum,
            " to ", range.maximum);
    bounds_[i] = bucket_of(graph_, ids[i], declared[i]).maximum;
  }
}

std::unique_ptr<Plan> Executable::make_plan(std::span<const int64_t> declared,
                                            TuningBudget* budget) {
  PlanOptions options{options_.fusion, transforms_, budget, options_.spare_bindings};
  try {
    return std::make_unique<Plan>(narrowed(graph_, declared), *context_, residents_, options);
  } catch (const sdk::Error& error) {
    if (!options.fusion.runs(Pass::Structural) || error.status() != TENON_COMPILE_FAILED) {
      throw;
    }
    context_->runtime().log().write(TENON_LOG_WARNING,
                                    text("the plan runs unfused: ", error.what()));
  }
  options.fusion.enabled = false;
  return std::make_unique<Plan>(narrowed(graph_, declared), *context_, residents_, options);
}

Plan& Executable::add_plan(std::span<const int64_t> declared, TuningBudget* budget) {
  std::unique_ptr<Plan> made;
  while (!made) {
    try {
      made = make_plan(declared, budget);
    } catch (const sdk::Error& error) {
      if (makes_room_for(error)) {
        continue;
      }
      if (error.status() != TENON_OUT_OF_MEMORY || budget == nullptr || budget->unlimited) {
        throw;
      }
      budget = nullptr;  // room was kept for the default kernels' workspaces, not for the winners'
    }
  }
  if (plans_.size() >= kMostPlans && !plans_.contains(bounds_)) {
    plans_.erase(
        std::ranges::min_element(plans_, {}, [](const auto& each) { return each.second.used; }));
  }
  return *(plans_[bounds_] = {std::move(made), ++clock_}).plan;
}

Plan& Executable::plan(std::span<const int64_t> declared) {
  find_bounds(declared);
  if (const auto known = plans_.find(bounds_); known != plans_.end()) {
    known->second.used = ++clock_;
    return *known->second.plan;
  }
  if (!options_.tunes) {
    return add_plan(declared, nullptr);
  }
  if (!defers_) {
    return add_tuned_plan(declared, plans_.empty());
  }
  TuningBudget budget{.searches = false};
  Plan& made = add_plan(declared, &budget);
  if (budget.missed) {
    untuned_[bounds_].assign(declared.begin(), declared.end());
  }
  return made;
}

Plan& Executable::add_tuned_plan(std::span<const int64_t> declared, bool first) {
  // A graph with symbols has more plans to come, such as decoding after a prompt.
  const double share = first && !declared.empty() ? *options_.budget / 2 : *options_.budget;
  TuningBudget budget{share};
  Plan& made = add_plan(declared, &budget);
  *options_.budget -= share - budget.seconds;
  return made;
}

void Executable::defer_tuning(bool defers) {
  defers_ = defers;
  for (bool first = true; !defers && !untuned_.empty(); first = false) {
    const std::vector<int64_t> declared = std::move(untuned_.extract(untuned_.begin()).mapped());
    find_bounds(declared);
    add_tuned_plan(declared, first);
  }
}

void Executable::tune(std::span<const int64_t> declared,
                      const std::function<void(const TenonTuningReport&)>& report) {
  find_bounds(declared);
  TuningBudget budget{0, true, report};
  add_plan(declared, &budget);
}

Tensor Executable::state(std::string_view name) const {
  for (const auto& [id, region] : residents_.regions) {
    if (graph_.storages[id].kind == Storage::Kind::State && graph_.storages[id].name == name) {
      return tensor_for(id, region);
    }
  }
  fail(TENON_INVALID_ARGUMENT, "the graph has no state ", name);
}

}  // namespace tenon::core
