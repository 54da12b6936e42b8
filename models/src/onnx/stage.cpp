#include "onnx/stage.hpp"

#include <cstring>

#include "onnx/lowering.hpp"
#include "onnx/unsigned.hpp"

namespace tenon::models::onnx {
namespace {

/// They share the weights, and each has its own temporaries.
constexpr size_t kMostImports = 4;

template <class Element>
void append_as(std::vector<std::byte>& bytes, Element element, size_t size = sizeof(Element)) {
  bytes.resize(bytes.size() + size);
  std::memcpy(&*(bytes.end() - static_cast<ptrdiff_t>(size)), &element, size);
}

bool passes_as_numbers(const Term& term) {
  return term.known &&
         (is_index(term.type) || term.type == TENON_TYPE_BOOL || term.type == TENON_TYPE_F32);
}

Held held_numbers(TenonType type, const Dims& shape, const Numbers& numbers,
                  const SymbolValues& values) {
  std::vector<std::byte> bytes;
  std::vector<bool> varying;
  for (const Number& each : numbers) {
    if (type == TENON_TYPE_F32) {
      append_as(bytes, static_cast<float>(each.value));
    } else {
      append_as(bytes, value_at(each.size(), values), ElementType::of(type).bits / 8);
    }
    varying.push_back(!each.constant());
  }
  Shape sizes;
  std::ranges::transform(shape, std::back_inserter(sizes), fixed);
  Held held = Held::of(Stored::of(type, std::move(sizes), std::move(bytes)));
  held.varying_elements = std::move(varying);
  held.known = true;
  return held;
}

}  // namespace

void compute_constant(Setting& setting, Names& names, Slot& slot) {
  if (slot.is_constant() && !slot.held) {
    Stage(setting, names, names.graph.nodes.size(), &slot).run({});
  }
}

void Stage::add_outputs(Import& made, Builder& builder,
                        const std::function<Term(const std::string&)>& term) {
  const auto add = [&](Slot& slot) {
    const Term x = term(slot.name);
    const bool known = !made.is_last && passes_as_numbers(x);
    made.outputs.push_back({&slot, x.type, x.shape, known ? x.known : nullptr});
    if (!known) {
      builder.graph.output(slot.name, to_signed_bits(rounded(x, x.type)));
    }
  };
  if (only_ != nullptr) {
    add(*only_);
  } else if (made.is_last) {
    for (const Port& port : names_.graph.outputs) {
      add(names_[port.name]);
      require(made.outputs.back().type == port.type(), "the output ", port.name, " is ",
              ElementType::of(made.outputs.back().type).name, ", and is declared as ",
              port.element.name);
    }
  } else {
    for (const Node& node : std::span(names_.graph.nodes).subspan(first_, made.end - first_)) {
      for (const std::string& name : node.outputs) {
        if (!name.empty() && names_[name].last_reader >= made.end && !names_[name].is_constant()) {
          add(names_[name]);
        }
      }
    }
  }
}

Stage::Import Stage::import(Bounds bounds) {
  const Context& context = setting_.context;
  Builder builder;
  builder.budget = context.memory().budget;
  builder.half_products = context.device().info->device_class != TENON_CLASS_CPU &&
                          setting_.precision != TENON_PRECISION_EXACT;
  Import made;
  size_t input_count = 0;
  Lowering lowering(setting_.file->opset, names_, builder, [&](Slot& slot) {
    if (slot.held.items) {
      throw NeedsHost{};
    }
    if (builder.noise && !made.noise) {
      made.noise.emplace(input_count, Tensor(context, TENON_TYPE_I32, {2}));
    }
    Term term = made.signature.add(builder, slot, bounds, largest_);
    input_count += term.known ? 0 : 1;
    return term;
  });
  made.end = lowering.lower_from(first_);
  made.is_last = only_ == nullptr && &names_.graph == &setting_.file->graph &&
                 made.end == names_.graph.nodes.size();
  add_outputs(made, builder, [&](const std::string& name) { return lowering.term(name); });
  if (builder.noise && !made.noise) {
    made.noise.emplace(input_count, Tensor(context, TENON_TYPE_I32, {2}));
  }
  made.signature.finish(builder);
  const auto is_tensor = [](const Output& each) { return !each.known; };
  if (made.is_last || std::ranges::any_of(made.outputs, is_tensor) ||
      (made.end > first_ && !builder.checks.empty())) {
    made.checks.emplace(context, builder);
    const TenonPrecision asked = setting_.precision;
    const bool by_default = asked == TENON_PRECISION_MIXED || asked == TENON_PRECISION_HALF;
    made.executable.emplace(
        context, builder.graph,
        builder.exact && by_default ? TenonPrecision{TENON_PRECISION_EXACT} : asked);
    constant_bytes_ = made.executable->plan(made.signature.declared()).constant_bytes;
  }
  return made;
}

Stage::Import Stage::import_somehow() {
  for (Bounds bounds = Bounds::Roomy;;) {
    bounds = needs_fixed_sizes_ ? Bounds::None : bounds;
    try {
      return setting_.file->inputs.read([&] { return import(bounds); });
    } catch (const NeedsValues& need) {
      require(!need.slot->is_read, "the values of ", need.slot->name,
              " must be integers or floats");
      compute_constant(setting_, names_, *need.slot);
      need.slot->is_read = true;
    } catch (const NeedsFixedSizes&) {
      require(!std::exchange(needs_fixed_sizes_, true),
              "an op needs values that must follow from shapes and constants");
    } catch (const Error& error) {
      if (error.status() == TENON_OUT_OF_MEMORY && !imports_.empty()) {
        imports_.clear();
        continue;
      }
      if (bounds == Bounds::None || largest_.empty() || error.status() == TENON_DEVICE_FAILED ||
          error.status() == TENON_CANCELLED) {
        throw;
      }
      bounds = bounds == Bounds::Roomy ? Bounds::Tight : Bounds::None;
    }
  }
}

Stage::Import& Stage::import_for_inputs() {
  const auto found =
      std::ranges::find_if(imports_, [](Import& each) { return each.signature.fits(); });
  if (found != imports_.end()) {
    imports_.splice(imports_.begin(), imports_, found);
    return imports_.front();
  }
  // Old ones give way where memory is short. The latest stays, so that the weights do.
  const Context& context = setting_.context;
  while (imports_.size() > 1 &&
         context.memory().budget - context.memory().used < 2 * constant_bytes_) {
    imports_.pop_back();
  }
  const LargestSizes before = largest_;
  try {
    Import made = import_somehow();
    std::erase_if(imports_,
                  [&](const Import& each) { return each.signature.is_within(made.signature); });
    imports_.push_front(std::move(made));
  } catch (const Error&) {
    largest_ = before;
    throw;
  }
  if (imports_.size() > kMostImports) {
    imports_.pop_back();
  }
  return imports_.front();
}

TenonTensor* Stage::old_tensor(const Import& chosen, const Output& output) {
  const Held& old = output.slot->held;
  const auto same = [&](Dim due, int64_t size) {
    return value_at(due, chosen.signature.values()) == size;
  };
  const bool serves = old.owner.use_count() == 1 && old.type() == output.type &&
                      std::ranges::equal(output.shape, old.shape(), same);
  return serves ? old.owner->get() : nullptr;
}

void Stage::launch(Import& chosen, Executable& executable, std::span<TenonTensor*> results) {
  const std::span<const TenonTensor* const> given = chosen.signature.tensors(setting_.context);
  inputs_.assign(given.begin(), given.end());
  if (chosen.noise) {
    const std::array noise{setting_.key, static_cast<int32_t>(setting_.draws++)};
    chosen.noise->second.write(std::span(noise));
    inputs_.insert(inputs_.begin() + static_cast<ptrdiff_t>(chosen.noise->first),
                   chosen.noise->second.get());
  }
  targets_.clear();
  outputs_.clear();
  temporary_.clear();
  for (const Output& output : chosen.outputs) {
    if (!output.known) {
      TenonTensor* target = chosen.is_last ? results[targets_.size()] : old_tensor(chosen, output);
      const bool retypes = target != nullptr && is_wide_unsigned(output.type) &&
                           tenon_tensor_info(target)->type == output.type;
      targets_.push_back(target);
      outputs_.push_back(
          retypes ? temporary_.emplace_back(retyped_view(target, signed_twin(output.type))).get()
                  : target);
    }
  }
  if (chosen.checks && chosen.checks->output() != nullptr) {
    outputs_.push_back(chosen.checks->output());
  }
  check(tenon_executable_run(executable.get(), inputs_.data(), detail::count(inputs_),
                             outputs_.data(), detail::count(outputs_)));
  try {
    if (chosen.checks) {
      chosen.checks->enforce(chosen.signature.values());
    }
  } catch (const Error&) {
    for (size_t i = 0; i < targets_.size(); ++i) {
      tenon_tensor_release(targets_[i] == nullptr ? outputs_[i] : nullptr);
    }
    throw;
  }
}

void Stage::take_outputs(const Import& chosen, std::span<TenonTensor*> results) {
  size_t number = 0;
  for (const auto& [slot, type, shape, known] : chosen.outputs) {
    if (known) {
      slot->held = held_numbers(type, shape, *known, chosen.signature.values());
      continue;
    }
    TenonTensor* fresh = targets_[number] == nullptr ? outputs_[number] : nullptr;
    if (fresh != nullptr && is_wide_unsigned(type)) {
      fresh = retyped_view(Tensor(fresh).get(), type);
    }
    if (chosen.is_last) {
      results[number] = fresh != nullptr ? fresh : results[number];
    } else {
      slot->held = fresh != nullptr ? Held::of(fresh) : Held{slot->held.tensor, slot->held.owner};
      for (const Dim size : shape) {
        slot->held.varying_axes.push_back(size.symbol >= 0);
      }
    }
    ++number;
  }
}

size_t Stage::run(std::span<TenonTensor*> results) {
  Import& chosen = import_for_inputs();
  if (chosen.executable && setting_.inspector != nullptr && only_ == nullptr) {
    (*setting_.inspector)(*chosen.executable, chosen.signature.declared());
    if (chosen.is_last) {
      return chosen.end;
    }
  }
  if (chosen.executable) {
    launch(chosen, *chosen.executable, results);
  }
  take_outputs(chosen, results);
  return chosen.end;
}

}  // namespace tenon::models::onnx
