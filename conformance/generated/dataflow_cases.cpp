// Random sequences of calls, checked byte for byte against the model in dataflow.hpp.
#include "generated/dataflow.hpp"

namespace tenon::conformance {
namespace {

using DataflowStep = std::function<void(Dataflow&)>;

constexpr int kDataflowCases = 96;
constexpr int64_t kDataflowSteps = 96;

/// Draws the steps of one sequence.
class DataflowScript {
 public:
  explicit DataflowScript(const Choices& choices)
      : most_bytes_(
            choices.mostly_first<int64_t>("scale", {1 << 12, 1 << 9, 1 << 16, 1 << 18, 1 << 22})) {
    // Few formulas, so that each kernel has many bindings and a run compiles little.
    for (const char* name : {"formula0", "formula1"}) {
      formulas_.push_back(choices.among<Dataflow::Formula>(name, {{3, 2, true, 4},
                                                                  {3, 2, false, 4},
                                                                  {5, 2, true, 4},
                                                                  {3, 1, true, 256},
                                                                  {3, 3, false, 16},
                                                                  {-7, 9, true, 4}}));
    }
  }

  int64_t buffer_bytes(const Choices& own) const {
    return most_bytes_ / 2 + own.size("bytes", most_bytes_);
  }

  DataflowStep bind(const Choices& step, size_t slot) const {
    const Dataflow::Formula formula = step.among("formula", formulas_);
    const std::array operands{spot(step, "x"), spot(step, "z"), spot(step, "y", 1)};
    // Each set of symbols differs from the one before in a single symbol.
    Bound::Sizes sizes{std::vector<int64_t>(formula.symbols, 1)};
    sizes[0][0] = step.size("count", most_bytes_ / 4);
    while (sizes.size() < Dataflow::kSizesOfABinding) {
      const Choices own = step.within(text("size", sizes.size()));
      std::vector<int64_t> symbols = sizes.back();
      const int64_t changed = own.below("symbol", std::ssize(symbols));
      symbols[changed] = own.size("value", changed == 0 ? most_bytes_ / 4 : 1 << 17) - 1;
      sizes.push_back(symbols);
    }
    return [=](Dataflow& flow) { flow.bind(slot, formula, operands, sizes); };
  }

  /// Empty for the simplest choice.
  DataflowStep any(const Choices& step) const {
    switch (step.below("kind", 8)) {
      case 0:
        return {};
      case 1:
      case 2:
        return launch(step);
      case 3:
      case 4:
        return replay(step);
      case 5:
      case 6:
        return transfer(step);
      default:
        return housekeeping(step);
    }
  }

 private:
  Dataflow::Spot spot(const Choices& step, const std::string& name, size_t simplest = 0) const {
    const Choices own = step.within(name);
    return {(simplest + own.below("buffer", Dataflow::kBuffers)) % Dataflow::kBuffers,
            own.chance("at_an_offset") ? own.size("offset", most_bytes_ / 2) : 0};
  }

  static std::vector<Dataflow::Call> calls(const Choices& step) {
    std::vector<Dataflow::Call> list(step.size("calls", 6));
    for (size_t i = 0; i < list.size(); ++i) {
      const Choices own = step.within(text("call", i));
      list[i].binding = own.below("binding", Dataflow::kBindings);
      list[i].size = own.below("size", Dataflow::kSizesOfABinding);
    }
    return list;
  }

  static int64_t times(const Choices& step, int64_t most) {
    return step.chance("repeats", 8) ? step.size("times", most) : 1;
  }

  static DataflowStep launch(const Choices& step) {
    return std::bind(&Dataflow::launch, std::placeholders::_1, Route(step), calls(step),
                     times(step, 129));
  }

  static DataflowStep replay(const Choices& step) {
    const size_t slot = step.below("replay", Dataflow::kReplays);
    if (step.chance("records", 3)) {
      return std::bind(&Dataflow::record, std::placeholders::_1, slot, calls(step),
                       times(step, 65));
    }
    return std::bind(&Dataflow::replay, std::placeholders::_1, Route(step), slot, times(step, 3));
  }

  DataflowStep transfer(const Choices& step) const {
    const Route route(step);
    const Dataflow::Spot place = spot(step, "place");
    const int64_t count = step.size("count", step.chance("few_bytes", 3) ? 64 : 2 * most_bytes_);
    switch (step.below("transfer", 4)) {
      case 0:
        return [=](Dataflow& flow) { flow.write(route, place, count); };
      case 1:
        return [=, source = spot(step, "source", 1)](Dataflow& flow) {
          flow.copy(route, place, source, count);
        };
      case 2:
        return [=, value = step.among<uint8_t>("value", {1, 0, 0x80, 0xff, 0x5a})](Dataflow& flow) {
          flow.fill(route, place, count, value);
        };
      default:
        return [=, again = step.chance("reads_again")](Dataflow& flow) {
          again ? flow.verify_again(route) : flow.verify(route, place, count);
        };
    }
  }

  DataflowStep housekeeping(const Choices& step) const {
    const Route route(step);
    const size_t slot = step.below("slot", Dataflow::kBindings);
    switch (step.below("chore", 11)) {
      case 0:
        return [=](Dataflow& flow) { flow.queues.record_event(route.queue); };
      case 1:
        return [=](Dataflow& flow) { flow.queues.replace(route.queue); };
      case 2:
        return [=, bytes = buffer_bytes(step)](Dataflow& flow) {
          flow.renew(slot % Dataflow::kBuffers, bytes);
        };
      case 3:
        return &Dataflow::release_kernels;
      case 4:
        return [=](Dataflow& flow) { flow.release_replay(slot % Dataflow::kReplays); };
      case 5:
        return [=](Dataflow& flow) { flow.misuse(route, slot % Dataflow::kBuffers, slot); };
      case 6:
        return [=](Dataflow& flow) { flow.occupy(route); };
      case 7:
        return std::bind(&Dataflow::copy_from_temporary, std::placeholders::_1, route,
                         spot(step, "place"), step.size("count", most_bytes_));
      default:
        return bind(step, slot);
    }
  }

  int64_t most_bytes_;
  std::vector<Dataflow::Formula> formulas_;
};

Body dataflow_sequence(const Choices& choices) {
  const DataflowScript script(choices);
  std::array<int64_t, Dataflow::kBuffers> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) {
    bytes[i] = script.buffer_bytes(choices.within(text("buffer", i)));
  }
  std::vector<DataflowStep> steps;
  for (size_t slot = 0; slot < Dataflow::kBindings; ++slot) {
    if (const Choices own = choices.within(text("binding", slot)); own.below("made", 8) > 0) {
      steps.push_back(script.bind(own, slot));
    }
  }
  for (int64_t i = 0; i < kDataflowSteps; ++i) {
    if (DataflowStep step = script.any(choices.within(text("step", i)))) {
      steps.push_back(std::move(step));
    }
  }
  const auto play = [=, end = Route(choices.within("end"))](const Session& session, uint64_t) {
    Dataflow flow(session, bytes);
    flow.queues.narrate([&] {
      std::ranges::for_each(steps, [&](const DataflowStep& step) { step(flow); });
      for (size_t buffer = 0; buffer < Dataflow::kBuffers; ++buffer) {
        flow.verify(end, {buffer, 0}, INT64_MAX);
      }
    });
  };
  return on_chosen_threads(choices, play);
}

}  // namespace

void add_dataflow_cases(Catalog& catalog) {
  for (int i = 0; i < kDataflowCases; ++i) {
    catalog.generate(Profile::Base, text("sequences/bytes/", i), dataflow_sequence);
  }
  for (int i = 0; i < 4; ++i) {
    catalog.explore(Profile::Base, text("sequences/bytes/more_", i), dataflow_sequence);
  }
}

}  // namespace tenon::conformance
