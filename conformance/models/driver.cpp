#include "models/driver.hpp"

#include <list>

#include "harness/bound.hpp"
#include "harness/content.hpp"
#include "harness/images.hpp"
#include "harness/requests.hpp"

namespace tenon::conformance {
namespace {

/// Symbol 0 counts tokens. As in a host, a run of one token has a plan of its own.
bool decodes(const Run& run) { return run.symbols[0] == 1; }

Bytes encoded(TenonType type, const std::vector<double>& values) {
  const size_t size = sdk::type_bytes(type);
  Bytes bytes(values.size() * size);
  for (size_t i = 0; i < values.size(); ++i) {
    reference::store(type, &bytes[i * size], {values[i], 0, static_cast<int64_t>(values[i])});
  }
  return bytes;
}

class ScriptRunner {
 public:
  ScriptRunner(const Session& session, const Script& script)
      : session_(session),
        script_(script),
        network_(script.network),
        offsets_(network_.layout()),
        arena_(session.allocate(offsets_.back())) {
    for (size_t storage = 0; storage < network_.storages.size(); ++storage) {
      if (network_.storages[storage].role == TENON_ROLE_CONSTANT) {
        place_constant(storage);
      }
    }
    uint64_t scratch_bytes = 0;
    for (const bool decoding : {false, true}) {
      scratch_bytes = std::max(scratch_bytes, make_plan(decoding));
    }
    scratch_ = session.upload(Bytes(scratch_bytes, kPoison));
    std::ranges::for_each(plans_, [&](Plan& plan) { bind(plan); });
  }

  /// Returns the arena after each run.
  std::vector<Bytes> run_launch_by_launch() {
    std::vector<Bytes> arenas;
    clear();
    for (const Run& run : script_.runs) {
      write_inputs(run);
      Bytes before = session_.download(arena_.get(), offsets_.back());
      for (const Step& step : plans_[decodes(run) ? 1 : 0].steps) {
        session_.launch(session_.queue.get(), step.bound->at(run.symbols));
        Bytes after = session_.download(arena_.get(), offsets_.back());
        try {
          verify_step(step.piece, run, before, after);
        } catch (const Failure& failure) {
          throw Failure(text(failure.what(), "\nin run ", arenas.size(), describe(run.symbols),
                             "\n", describe(step.prepared.request_at(run.symbols))));
        }
        before = std::move(after);
      }
      arenas.push_back(std::move(before));
    }
    return arenas;
  }

  void run_without_a_wait(const std::vector<Bytes>& expected) {
    const uint64_t bytes = network_.storages[script_.result.storage].bytes;
    const uint64_t offset = offsets_[script_.result.storage];
    const auto history = session_.allocate(bytes * expected.size());
    std::map<std::vector<int64_t>, Owned<TenonReplay>> replays;
    TenonQueue* queue = session_.queue.get();
    clear();
    for (size_t number = 0; number < expected.size(); ++number) {
      const Run& run = script_.runs[number];
      std::vector<Launch> launches;
      for (const Step& step : plans_[decodes(run) ? 1 : 0].steps) {
        launches.push_back(step.bound->at(run.symbols));
      }
      Owned<TenonReplay>& replay = replays[run.symbols];
      if (!replay && std::ranges::count(script_.runs, run.symbols, &Run::symbols) > 1) {
        replay = session_.record(launches);
      }
      write_inputs(run);
      if (replay) {
        session_.launch(queue, replay.get());
      } else {
        std::ranges::for_each(launches, [&](const Launch& each) { session_.launch(queue, each); });
      }
      check(
          session_.api.copy(queue, {history.get(), number * bytes}, {arena_.get(), offset}, bytes),
          "copy");
    }
    for (size_t number = 0; number < expected.size(); ++number) {
      if (!std::ranges::equal(session_.download(history.get(), bytes, number * bytes),
                              std::span(expected[number]).subspan(offset, bytes))) {
        const std::vector<int64_t>& symbols = script_.runs[number].symbols;
        throw Failure(text("run ", number, describe(symbols), " gave other bits ",
                           replays[symbols] ? "as a replay" : "without waits",
                           " than launch by launch"));
      }
    }
  }

  void compare_with_the_reference(const std::vector<Bytes>& arenas) const {
    Bytes own(offsets_.back(), kPoison);
    const sdk::AbiRequest result({.values = {script_.result.value}});
    const TenonValue& value = result.get()->values[0];
    for (size_t number = 0; number < arenas.size(); ++number) {
      const Run& run = script_.runs[number];
      run_reference(run, own);
      double distance = 0;
      double length = 0;
      for (const int64_t element : reference::offsets_of(value, run.symbols)) {
        const int64_t at = offsets_[script_.result.storage] + element * sdk::type_bytes(value.type);
        const double due = reference::load(value.type, &own[at]).value;
        distance =
            std::hypot(distance, reference::load(value.type, &arenas[number][at]).value - due);
        length = std::hypot(length, due);
      }
      if (!(distance <= script_.tolerance * length)) {
        throw Failure(text("the result of run ", number, " is ", distance / length,
                           " of its length from the reference's, and may be ", script_.tolerance));
      }
    }
  }

 private:
  struct Step {
    Piece piece;  // as the reference takes it: nothing is packed
    Prepared prepared;
    std::optional<Bound> bound{};
  };
  struct Plan {
    Bound::Sizes sizes;
    std::list<Step> steps;
  };

  /// The request with the layouts of its constants, at a precision that the plugin knows.
  sdk::Request offered(const Piece& piece) const {
    sdk::Request request = piece.request;
    request.precision = session_.precision_for(request.precision);
    for (size_t i = 0; i < piece.storages.size(); ++i) {
      if (const auto packed = layouts_.find(piece.storages[i]); packed != layouts_.end()) {
        request.values[i].layout = packed->second;
      }
    }
    return request;
  }

  /// Each operation that reads a constant as a request of its own, with the operand's number. Empty
  /// if one reads it through a view, which a layout would not suit.
  std::vector<std::pair<sdk::Request, uint32_t>> uses_of(size_t storage) const {
    std::vector<std::pair<sdk::Request, uint32_t>> uses;
    for (const std::vector<Operation>& group : network_.groups) {
      for (const Operation& operation : group) {
        Piece piece = network_.piece({&operation, 1});
        const auto found = std::ranges::find(piece.storages, storage);
        if (found == piece.storages.end()) {
          continue;
        }
        const auto operand = static_cast<uint32_t>(found - piece.storages.begin());
        if (piece.request.values[operand].stride(0).factor == 0) {
          return {};
        }
        piece.request.precision = session_.precision_for(piece.request.precision);
        for (size_t run = 0; run < (session_.fixed_sizes ? script_.runs.size() : 1); ++run) {
          uses.emplace_back(Prepared(session_, piece.request).request_at(script_.runs[run].symbols),
                            operand);
        }
      }
    }
    return uses;
  }

  void place_constant(size_t storage) {
    const Bytes& content = network_.storages[storage].content;
    const auto* packing = session_.find_extension<TenonPackingExtension>(TENON_PACKING_EXTENSION,
                                                                         TENON_PACKING_VERSION);
    const auto requests = uses_of(storage);
    std::list<Lent> lent;
    std::vector<TenonUse> uses;
    uses.reserve(requests.size());
    for (const auto& [request, operand] : requests) {
      uses.push_back({sizeof(TenonUse), operand, lent.emplace_back(request).get()});
    }
    uint64_t layout = 0;
    uint64_t bytes = 0;
    if (packing != nullptr && !uses.empty()) {
      check(packing->choose(session_.device.get(), uses.data(), static_cast<uint32_t>(uses.size()),
                            sizeof(TenonUse), &layout, &bytes),
            "choose");
    }
    if (layout == 0) {
      constants_[storage] = session_.upload(content);
      return;
    }
    TenonValue value = uses[0].request->values[uses[0].operand];
    value.layout = layouts_[storage] = layout;
    constants_[storage] = session_.allocate(bytes);
    check(packing->pack(session_.queue.get(), &value, content.data(), nullptr, nullptr,
                        {constants_[storage].get(), 0}),
          "pack");
  }

  /// Returns the scratch memory that the plan needs.
  uint64_t make_plan(bool decoding) {
    Plan& plan = plans_[decoding ? 1 : 0];
    for (const Run& run : script_.runs) {
      if (decodes(run) == decoding) {
        plan.sizes.push_back(run.symbols);
      }
    }
    uint64_t scratch_bytes = 0;
    const auto add = [&](std::span<const Operation> operations) {
      Piece piece = network_.piece(operations);
      piece.request.symbols[0].maximum = decoding ? 1 : piece.request.symbols[0].maximum;
      piece.request.precision = session_.precision_for(piece.request.precision);
      Prepared prepared(session_, offered(piece));
      for (const std::vector<int64_t>& symbols : plan.sizes) {
        scratch_bytes = std::max(scratch_bytes, prepared.kernel_at(symbols).info.scratch_bytes);
      }
      plan.steps.push_back({std::move(piece), std::move(prepared)});
    };
    for (size_t i = 0; !plan.sizes.empty() && i < network_.groups.size(); ++i) {
      try {
        add(network_.groups[i]);
      } catch (const Unsupported&) {
        std::ranges::for_each(network_.groups[i], [&](const Operation& each) { add({&each, 1}); });
      }
    }
    return scratch_bytes;
  }

  void bind(Plan& plan) {
    for (Step& step : plan.steps) {
      std::vector<TenonRegion> operands;
      for (const size_t storage : step.piece.storages) {
        operands.push_back(
            constants_.contains(storage)
                ? TenonRegion{constants_[storage].get(), 0}
                : TenonRegion{arena_.get(), static_cast<uint64_t>(offsets_[storage])});
      }
      step.bound.emplace(step.prepared, operands, plan.sizes, TenonRegion{scratch_.get(), 0});
    }
  }

  void clear() const {
    check(session_.api.fill(session_.queue.get(), {arena_.get(), 0}, kPoison, offsets_.back()),
          "fill");
  }

  void write_inputs(const Run& run) const {
    for (const auto& [tensor, values] : run.inputs) {
      const Bytes bytes = encoded(tensor.value.type, values);
      const TenonRegion place{arena_.get(), static_cast<uint64_t>(offsets_[tensor.storage])};
      check(session_.api.write(session_.queue.get(), place, bytes.data(), bytes.size()), "write");
    }
  }

  /// Calls `each` with every written operand of a piece, and what the reference has for it.
  template <class Each>
  void evaluate(const Piece& piece, const Run& run, Bytes& arena, const Each& each) const {
    const sdk::AbiRequest abi(piece.request);
    std::vector<reference::Memory> memory;
    for (const size_t storage : piece.storages) {
      const Bytes& content = network_.storages[storage].content;
      memory.push_back(
          {content.empty() ? &arena[offsets_[storage]] : const_cast<uint8_t*>(content.data())});
    }
    const std::vector<reference::Array> results =
        reference::evaluate(*abi.get(), memory, run.symbols, false, {});
    for (int32_t i = 0; i < std::ssize(piece.storages); ++i) {
      if (piece.request.writes(i)) {
        each(i, abi.get()->values[i], offsets_[piece.storages[i]], results[i]);
      }
    }
  }

  void verify_step(const Piece& piece, const Run& run, Bytes& before, const Bytes& after) const {
    evaluate(
        piece, run, before,
        [&](int32_t operand, const TenonValue& value, int64_t offset, const reference::Array& due) {
          verify_elements(value, operand, run.symbols, due, &after[offset]);
          const int64_t size = sdk::type_bytes(value.type);
          for (const int64_t element : reference::offsets_of(value, run.symbols)) {
            std::copy_n(&after[offset + element * size], size, &before[offset + element * size]);
          }
        });
    if (before != after) {
      throw Failure("a write outside the outputs");
    }
  }

  void run_reference(const Run& run, Bytes& arena) const {
    for (const auto& [tensor, values] : run.inputs) {
      std::ranges::copy(encoded(tensor.value.type, values), &arena[offsets_[tensor.storage]]);
    }
    for (const std::vector<Operation>& group : network_.groups) {
      evaluate(network_.piece(group), run, arena,
               [&](int32_t, const TenonValue& value, int64_t offset, const reference::Array& due) {
                 const std::vector<int64_t> elements = reference::offsets_of(value, run.symbols);
                 for (size_t i = 0; i < elements.size(); ++i) {
                   reference::store(value.type,
                                    &arena[offset + elements[i] * sdk::type_bytes(value.type)],
                                    due.elements[i]);
                 }
               });
    }
  }

  const Session& session_;
  const Script& script_;
  const Network& network_;
  std::vector<int64_t> offsets_;
  Owned<TenonBuffer> arena_;
  Owned<TenonBuffer> scratch_;
  std::map<size_t, Owned<TenonBuffer>> constants_;
  std::map<size_t, uint64_t> layouts_;
  std::array<Plan, 2> plans_;
};

}  // namespace

void run_script(const Session& session, const Script& script) {
  ScriptRunner runner(session, script);
  const std::vector<Bytes> arenas = runner.run_launch_by_launch();
  runner.run_without_a_wait(arenas);
  runner.compare_with_the_reference(arenas);
}

}  // namespace tenon::conformance
