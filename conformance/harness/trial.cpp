#include "harness/trial.hpp"

#include <algorithm>
#include <set>

#include "tenon/sdk/error.hpp"

namespace tenon::conformance {
namespace {

using sdk::text;

/// The default, each axis's extremes, and a seeded sample.
std::set<sdk::Schedule> schedules_of(const sdk::Candidate& candidate, Random& random) {
  std::set<sdk::Schedule> schedules{candidate.default_schedule()};
  sdk::Schedule sample;
  for (const sdk::Axis& axis : candidate.axes) {
    for (const int64_t extreme : {axis.values.front(), axis.values.back()}) {
      sdk::Schedule schedule = candidate.default_schedule();
      schedule[sample.size()] = extreme;
      schedules.insert(schedule);
    }
    sample.push_back(axis.values[random() % axis.values.size()]);
  }
  schedules.insert(sample);
  return schedules;
}

std::string describe(const sdk::Candidate& candidate, const sdk::Schedule& schedule) {
  std::string line = text("candidate ", candidate.id);
  for (size_t i = 0; i < schedule.size(); ++i) {
    line += text(" ", candidate.axes[i].name, "=", schedule[i]);
  }
  return line;
}

/// One node as a request of its own, whose operands are the node's inputs and then its outputs.
sdk::Request alone(const sdk::Request& whole, sdk::Node node) {
  sdk::Request part{.precision = whole.precision, .symbols = whole.symbols};
  for (std::vector<int32_t>* list : {&node.inputs, &node.outputs}) {
    for (int32_t& number : *list) {
      if (number == sdk::kNone) {
        continue;
      }
      sdk::Value& value = part.values.emplace_back(whole.values[number]);
      value.role = value.internal() ? TenonRole{TENON_ROLE_ACTIVATION} : value.role;
      value.alias = sdk::kNone;
      number = static_cast<int32_t>(part.values.size() - 1);
    }
  }
  part.nodes.push_back(std::move(node));
  return part;
}

}  // namespace

Trial::Trial(const Session& session, Problem problem, uint64_t seed)
    : session_(session), problem_(std::move(problem)), seed_(seed) {
  problem_.finish();
  request_ = problem_.request;
  abi_ = std::make_unique<sdk::AbiRequest>(request_);
  session.propose(abi());  // spares the reference's time if the plugin declines
  for (size_t launch = 0; launch < problem_.launches.size(); ++launch) {
    expectations_.push_back(std::make_unique<Expectation>(problem_, launch, seed));
  }
  for (const Images& images : expectations_[0]->before()) {
    buffers_.emplace_back();
    for (const Image& image : images) {
      buffers_.back().push_back(image.bytes.empty() ? Owned<TenonBuffer>{nullptr, nullptr}
                                                    : session.upload(image.bytes));
    }
  }
}

Trial::Guarded Trial::guarded(uint64_t bytes, uint8_t content) const {
  if (bytes == 0) {
    return {};
  }
  Guarded memory{session_.allocate(bytes + 2 * kGuardBytes), bytes};
  TenonQueue* queue = session_.queue.get();
  check(session_.api.fill(queue, {memory.buffer.get(), 0}, kPoison, bytes + 2 * kGuardBytes),
        "fill");
  check(session_.api.fill(queue, memory.region(), content, bytes), "fill");
  return memory;
}

void Trial::verify_guards(const Guarded& memory, std::string_view name) const {
  for (const uint64_t offset : {uint64_t{0}, kGuardBytes + memory.bytes}) {
    if (memory.bytes > 0 && session_.download(memory.buffer.get(), kGuardBytes, offset) !=
                                Bytes(kGuardBytes, kPoison)) {
      throw Failure(text("a write outside the ", memory.bytes, " bytes of ", name));
    }
  }
}

bool Trial::pack() {
  const auto* packing = session_.find_extension<TenonPackingExtension>(TENON_PACKING_EXTENSION,
                                                                       TENON_PACKING_VERSION);
  for (int32_t i = 0; packing != nullptr && i < std::ssize(buffers_); ++i) {
    sdk::Value& value = request_.values[i];
    if (value.role != TENON_ROLE_CONSTANT ||
        value.strides != sdk::Value::dense(value.type, value.shape, value.scheme).strides) {
      continue;
    }
    std::list<sdk::AbiRequest> requests;
    std::vector<TenonUse> uses;
    for (const sdk::Node& node : problem_.request.nodes) {
      const sdk::Request use = alone(problem_.request, node);
      for (size_t slot = 0; slot < node.inputs.size(); ++slot) {
        if (node.inputs[slot] == i) {
          uses.push_back({sizeof(TenonUse), static_cast<uint32_t>(use.nodes[0].inputs[slot]),
                          requests.emplace_back(use).get()});
        }
      }
    }
    for (const sdk::Request& use : problem_.other_uses) {
      const auto operand = std::ranges::find(use.values, value) - use.values.begin();
      uses.push_back(
          {sizeof(TenonUse), static_cast<uint32_t>(operand), requests.emplace_back(use).get()});
    }
    uint64_t bytes = 0;
    check(packing->choose(session_.device.get(), uses.data(), static_cast<uint32_t>(uses.size()),
                          sizeof(TenonUse), &value.layout, &bytes),
          "choose");
    if (value.layout == 0) {
      continue;
    }
    value.alignment = 256;
    abi_ = std::make_unique<sdk::AbiRequest>(request_);
    const Guarded& target = packed_[i] = guarded(std::max<uint64_t>(bytes, 1), kPoison);
    Images source = expectations_[0]->before()[i];
    const auto part = [&](size_t number) {
      return source[number].bytes.empty() ? nullptr : &source[number].bytes[source[number].origin];
    };
    check(packing->pack(session_.queue.get(), &abi()->values[i], part(0), part(1), part(2),
                        target.region()),
          "pack");
    std::ranges::for_each(source, [](Image& image) { std::ranges::fill(image.bytes, kPoison); });
  }
  return !packed_.empty();
}

Owned<TenonBinding> Trial::bind(const Kernel& kernel) {
  std::vector<TenonTensorHandle> tensors;
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    const int32_t home = home_of(request_, i);
    const auto region = [&](size_t part) {
      const auto origin = static_cast<uint64_t>(expectations_[0]->before()[home][part].origin);
      return TenonRegion{buffers_[home][part].get(), origin};
    };
    const TenonValue* value = &abi()->values[i];
    tensors.push_back(
        packed_.contains(i)
            ? TenonTensorHandle{sizeof(TenonTensorHandle), 0, value, packed_[i].region(), {}, {}}
            : TenonTensorHandle{sizeof(TenonTensorHandle), 0, value, region(0), region(1),
                                region(2)});
  }
  scratch_ = guarded(kernel.info.scratch_bytes, kPoison);
  persistent_ = guarded(kernel.info.persistent_bytes, 0);
  TenonBinding* binding = nullptr;
  check(session_.api.bind(kernel.handle.get(), tensors.data(),
                          static_cast<uint32_t>(tensors.size()), sizeof(TenonTensorHandle),
                          scratch_.region(), persistent_.region(), &binding),
        "bind");
  return {binding, session_.api.binding_release};
}

Owned<TenonBinding> Trial::bind_default() {
  const sdk::Candidate candidate = session_.propose(abi())[0];
  return bind(session_.prepare(abi(), candidate, candidate.default_schedule()));
}

void Trial::load(size_t launch) {
  TenonQueue* queue = session_.queue.get();
  for (size_t i = 0; i < buffers_.size(); ++i) {
    for (size_t part = 0; part < 3 && request_.values[i].role != TENON_ROLE_CONSTANT; ++part) {
      if (const Bytes& bytes = expectations_[launch]->before()[i][part].bytes; !bytes.empty()) {
        check(session_.api.write(queue, {buffers_[i][part].get(), 0}, bytes.data(), bytes.size()),
              "write");
      }
    }
  }
  if (scratch_.bytes > 0) {
    check(session_.api.fill(queue, scratch_.region(), kPoison, scratch_.bytes), "fill");
  }
}

void Trial::launch(TenonQueue* queue, TenonBinding* binding, size_t launch) const {
  const std::vector<int64_t>& symbols = problem_.launches[launch];
  check(session_.api.launch(queue, binding, symbols.data(), static_cast<uint32_t>(symbols.size())),
        "launch");
}

bool Trial::overwritten(int32_t operand) const {
  return std::ranges::count(request_.values, operand, &sdk::Value::alias) > 0;
}

std::vector<Bytes> Trial::read() const {
  std::vector<Bytes> all;
  for (size_t i = 0; i < buffers_.size(); ++i) {
    for (size_t part = 0; part < 3; ++part) {
      const size_t size = expectations_[0]->before()[i][part].bytes.size();
      all.push_back(size == 0 ? Bytes() : session_.download(buffers_[i][part].get(), size));
    }
  }
  return all;
}

std::vector<Bytes> Trial::verify(size_t launch) const {
  std::vector<Bytes> all = read();
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    if (!overwritten(i)) {
      expectations_[launch]->verify(i, std::span(all).subspan(size_t{3} * home_of(request_, i), 3));
    }
  }
  for (const auto& [operand, memory] : packed_) {
    verify_guards(memory, text("the packed v", operand));
  }
  verify_guards(scratch_, "scratch memory");
  verify_guards(persistent_, "persistent memory");
  return all;
}

void Trial::run(const sdk::Candidate& candidate, const sdk::Schedule& schedule) {
  std::string where = describe(candidate, schedule);
  try {
    const Owned<TenonBinding> binding = bind(session_.prepare(abi(), candidate, schedule));
    for (size_t number = 0; number < problem_.launches.size(); ++number) {
      where = describe(candidate, schedule);
      for (size_t i = 0; i < problem_.launches[number].size(); ++i) {
        where += text(", s", i, "=", problem_.launches[number][i]);
      }
      const auto run_once = [&] {
        load(number);
        launch(session_.queue.get(), binding.get(), number);
      };
      run_once();
      const std::vector<Bytes> first = verify(number);
      run_once();
      if (read() != first) {
        throw Failure("two runs on the same input gave different bits");
      }
    }
  } catch (const Unsupported& declined) {
    if (schedule == candidate.default_schedule()) {
      throw Failure(text(where, ": it was proposed, but then ", declined.what()));
    }
  } catch (const Failure& failure) {
    throw Failure(text(failure.what(), "\n", where, "\n", sdk::to_string(request_)));
  }
}

void Trial::run_all() {
  Random random(seed_);
  for (const sdk::Candidate& candidate : session_.propose(abi())) {
    if ((candidate.features & ~session_.info.features) != 0) {
      throw Failure(text("the candidate ", candidate.id, " needs a feature that the device lacks"));
    }
    if (session_.target.default_schedules) {
      run(candidate, candidate.default_schedule());
      continue;
    }
    for (const sdk::Schedule& schedule : schedules_of(candidate, random)) {
      run(candidate, schedule);
    }
  }
}

Owned<TenonBinding> bind_raw(const Session& session, const sdk::Request& request,
                             const std::vector<TenonRegion>& regions) {
  const sdk::AbiRequest abi(request);
  const sdk::Candidate candidate = session.propose(abi.get())[0];
  const Kernel kernel = session.prepare(abi.get(), candidate, candidate.default_schedule());
  std::vector<TenonTensorHandle> tensors;
  tensors.reserve(regions.size());
  for (const TenonRegion region : regions) {
    tensors.push_back(
        {sizeof(TenonTensorHandle), 0, &abi.get()->values[tensors.size()], region, {}, {}});
  }
  const auto scratch = session.allocate(kernel.info.scratch_bytes);
  const auto persistent = session.upload(Bytes(kernel.info.persistent_bytes));
  TenonBinding* binding = nullptr;
  check(session.api.bind(kernel.handle.get(), tensors.data(), static_cast<uint32_t>(tensors.size()),
                         sizeof(TenonTensorHandle), {scratch.get(), 0}, {persistent.get(), 0},
                         &binding),
        "bind");
  return {binding, session.api.binding_release};
}

namespace {

void run_plain_and_packed(const Session& session, const Problem& problem, uint64_t seed) {
  Trial trial(session, problem, seed);
  trial.run_all();
  try {
    if (trial.pack()) {
      trial.run_all();
    }
  } catch (const Unsupported& declined) {
    if (problem.request.nodes.size() == 1) {
      throw Failure(text("with the layout that the plugin chose, ", declined.what()));
    }
    throw;
  }
}

bool multiplies_quantized(const sdk::Request& request) {
  return std::ranges::any_of(request.nodes, [&](const sdk::Node& node) {
    return node.op == TENON_OP_MATMUL &&
           (request.values[node.inputs[0]].scheme || request.values[node.inputs[1]].scheme);
  });
}

}  // namespace

void run_problem(const Session& session, const Problem& problem, uint64_t seed) {
  const bool knows_half = session.api.abi_minor > 0;
  const bool mixed = problem.request.precision == TENON_PRECISION_MIXED;
  if (!knows_half || !mixed || multiplies_quantized(problem.request)) {
    run_plain_and_packed(session, problem, seed);
  }
  if (knows_half && mixed) {
    Problem half = problem;
    half.request.precision = TENON_PRECISION_HALF;
    for (sdk::Request& use : half.other_uses) {
      use.precision = TENON_PRECISION_HALF;
    }
    run_plain_and_packed(session, half, seed);
  }
}

}  // namespace tenon::conformance
