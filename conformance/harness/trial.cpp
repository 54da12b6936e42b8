#include "harness/trial.hpp"

#include <algorithm>
#include <list>
#include <set>
#include <utility>

#include "harness/requests.hpp"
#include "tenon/sdk/error.hpp"

namespace tenon::conformance {
namespace {

using sdk::text;

/// Each axis at its least and at its greatest value, with the others at their defaults.
std::set<sdk::Schedule> extreme_schedules(const sdk::Candidate& candidate) {
  std::set<sdk::Schedule> schedules;
  for (size_t i = 0; i < candidate.axes.size(); ++i) {
    const std::vector<int64_t>& values = candidate.axes[i].values;
    for (const int64_t extreme : {values.front(), values.back()}) {
      sdk::Schedule schedule = candidate.default_schedule();
      schedule[i] = extreme;
      schedules.insert(schedule);
    }
  }
  return schedules;
}

}  // namespace

sdk::Schedule random_schedule(const sdk::Candidate& candidate, Random& random) {
  sdk::Schedule schedule;
  for (const sdk::Axis& axis : candidate.axes) {
    schedule.push_back(axis.values[random() % axis.values.size()]);
  }
  return schedule;
}

Trial::Trial(const Session& session, Problem problem, uint64_t seed, Distance distance)
    : queue(session.queue.get()),
      session_(session),
      problem_(std::move(problem)),
      seed_(seed),
      distance_(distance) {
  problem_.request.precision = session.precision_for(problem_.request.precision);
  problem_.finish();
  request_ = problem_.request;
  for (const auto& [output, other] : problem_.unused_aliases) {
    request_.values[output].alias = other;
  }
  if (distance.first_stride != 0) {
    request_.values[distance.operand].strides[0] = distance.first_stride;
  }
  session.propose(request_);  // spares the reference's time if the plugin declines
  for (size_t launch = 0; launch < problem_.launches.size(); ++launch) {
    expectations_.push_back(std::make_unique<Expectation>(problem_, launch, seed));
  }
  for (const Images& images : expectations_[0]->before()) {
    const auto operand = static_cast<int32_t>(buffers_.size());
    buffers_.emplace_back();
    for (size_t part = 0; part < images.size(); ++part) {
      const Piece last = pieces_of(operand, part).back();
      if (!images[part].bytes.empty()) {
        buffers_.back()[part] = session.allocate(last.offset + last.count);
      }
      write(operand, part, images[part].bytes);
    }
  }
}

std::vector<Trial::Piece> Trial::pieces_of(int32_t operand, size_t part) const {
  const Image& image = expectations_[0]->before()[operand][part];
  const bool is_far = operand == distance_.operand && part == 0;
  std::vector<Piece> pieces{{0, image.bytes.size(), is_far ? distance_.offset : 0}};
  const sdk::Value& value = problem_.request.values[operand];
  for (int64_t row = 1; is_far && distance_.first_stride != 0 && row < value.shape[0].factor;
       ++row) {
    const int64_t size = sdk::type_bytes(value.type);
    const uint64_t first = image.origin + row * value.strides[0].factor * size;
    pieces.back().count = first - pieces.back().first;
    pieces.push_back({first, image.bytes.size() - first,
                      distance_.offset + image.origin + row * distance_.first_stride * size});
  }
  return pieces;
}

void Trial::write(int32_t operand, size_t part, const Bytes& image) const {
  for (const auto [first, count, offset] : pieces_of(operand, part)) {
    if (count > 0) {
      check(
          session_.api.write(queue, {buffers_[operand][part].get(), offset}, &image[first], count),
          "write");
    }
  }
}

Trial::Guarded Trial::guarded(uint64_t bytes, uint8_t content) const {
  if (bytes == 0) {
    return {};
  }
  Guarded memory{session_.allocate(bytes + 2 * kGuardBytes), bytes};
  check(session_.api.fill(queue, {memory.buffer.get(), 0}, kPoison, bytes + 2 * kGuardBytes),
        "fill");
  check(session_.api.fill(queue, memory.region(), content, bytes), "fill");
  return memory;
}

void Trial::verify_guards(const Guarded& memory, std::string_view name) const {
  for (const uint64_t offset : {uint64_t{0}, kGuardBytes + memory.bytes}) {
    Bytes guard(kGuardBytes, kPoison);
    if (memory.bytes > 0) {
      check(session_.api.read(queue, guard.data(), {memory.buffer.get(), offset}, kGuardBytes),
            "read");
    }
    if (guard != Bytes(kGuardBytes, kPoison)) {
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
    std::list<Lent> requests;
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
    const Guarded& target = packed_[i] = guarded(std::max<uint64_t>(bytes, 1), kPoison);
    Images source = expectations_[0]->before()[i];
    const auto part = [&](size_t number) {
      return source[number].bytes.empty() ? nullptr : &source[number].bytes[source[number].origin];
    };
    check(packing->pack(queue, &Lent(request_).get()->values[i], part(0), part(1), part(2),
                        target.region()),
          "pack");
    std::ranges::for_each(source, [](Image& image) { std::ranges::fill(image.bytes, kPoison); });
  }
  return !packed_.empty();
}

Owned<TenonBinding> Trial::bind(const Kernel& kernel) {
  std::vector<Place> places;
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    const int32_t home = home_of(problem_.request, i);
    const auto region = [&](size_t part) {
      const int64_t origin = expectations_[0]->before()[home][part].origin;
      return TenonRegion{buffers_[home][part].get(), pieces_of(home, part)[0].offset + origin};
    };
    places.push_back(packed_.contains(i) ? Place{packed_[i].region()}
                                         : Place{region(0), region(1), region(2)});
  }
  scratch_ = guarded(kernel.info.scratch_bytes, kPoison);
  persistent_ = guarded(kernel.info.persistent_bytes, 0);
  return session_.bind(kernel, request_, places, scratch_.region(), persistent_.region());
}

void Trial::load(size_t launch) {
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    for (size_t part = 0; part < 3 && request_.values[i].role != TENON_ROLE_CONSTANT; ++part) {
      write(i, part, expectations_[launch]->before()[i][part].bytes);
    }
  }
  if (scratch_.bytes > 0) {
    check(session_.api.fill(queue, scratch_.region(), kPoison, scratch_.bytes), "fill");
  }
}

void Trial::launch(TenonQueue* on, TenonBinding* binding, size_t launch) const {
  session_.launch(on, {binding, problem_.launches[launch]});
}

bool Trial::overwritten(int32_t operand) const {
  return std::ranges::count(problem_.request.values, operand, &sdk::Value::alias) > 0;
}

Trial::Buffers Trial::snapshot() const {
  Buffers copies(buffers_.size());
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    for (size_t part = 0; part < 3; ++part) {
      const Piece last = pieces_of(i, part).back();
      if (const uint64_t bytes = last.offset + last.count; bytes > 0) {
        copies[i][part] = session_.allocate(bytes);
        check(session_.api.copy(queue, {copies[i][part].get(), 0}, {buffers_[i][part].get(), 0},
                                bytes),
              "copy");
      }
    }
  }
  return copies;
}

std::vector<Bytes> Trial::read(const Buffers& buffers) const {
  std::vector<Bytes> all;
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    for (size_t part = 0; part < 3; ++part) {
      Bytes& image = all.emplace_back(expectations_[0]->before()[i][part].bytes.size(), 0xcd);
      for (const auto [first, count, offset] : pieces_of(i, part)) {
        if (count > 0) {
          check(session_.api.read(queue, &image[first], {buffers[i][part].get(), offset}, count),
                "read");
        }
      }
    }
  }
  return all;
}

std::vector<Bytes> Trial::verify(const Buffers& buffers, size_t launch) const {
  std::vector<Bytes> all = read(buffers);
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    if (!overwritten(i)) {
      expectations_[launch]->verify(
          i, std::span(all).subspan(size_t{3} * home_of(problem_.request, i), 3));
    }
  }
  for (const auto& [operand, memory] : packed_) {
    verify_guards(memory, text("the packed v", operand));
  }
  verify_guards(scratch_, "scratch memory");
  verify_guards(persistent_, "persistent memory");
  return all;
}

void Trial::run(const Kernel& kernel, const std::string& kernel_name) {
  std::string where = kernel_name;
  try {
    const Owned<TenonBinding> binding = bind(kernel);
    for (size_t number = 0; number < problem_.launches.size(); ++number) {
      where = kernel_name + describe(problem_.launches[number]);
      // It is recorded while the buffers hold other data than it will run on.
      const auto replay = session_.record({{binding.get(), problem_.launches[number]}});
      load(number);
      launch(queue, binding.get(), number);
      const std::vector<Bytes> first = verify(number);
      load(number);
      if (replay) {
        session_.launch(queue, replay.get());
      } else {
        launch(queue, binding.get(), number);
      }
      if (read() != first) {
        throw Failure(text(replay ? "a launch and its replay" : "two runs",
                           " on the same input gave different bits"));
      }
    }
  } catch (const std::runtime_error& failure) {
    throw Failure(text(failure.what(), "\n", where, "\n", describe(request_)));
  }
}

void Trial::run(const sdk::Candidate& candidate, const sdk::Schedule& schedule) {
  if ((candidate.features & ~session_.info.features) != 0) {
    throw Failure(text("the candidate ", candidate.id, " needs a feature that the device lacks"));
  }
  const std::string name = describe(candidate, schedule);
  Kernel kernel;
  try {
    kernel = session_.prepare(request_, candidate, schedule);
  } catch (const Unsupported& declined) {
    if (schedule != candidate.default_schedule()) {
      return;
    }
    throw Failure(
        text(name, ": it was proposed, but then ", declined.what(), "\n", describe(request_)));
  } catch (const Failure& failure) {
    throw Failure(text(failure.what(), "\n", name, "\n", describe(request_)));
  }
  run(kernel, name);
}

void Trial::run_all() {
  // Compiling takes most of a GPU's time, so the cases share the kernels between them.
  constexpr uint64_t kCasesForOneSweep = 64;
  constexpr uint64_t kCasesForOtherKernels = 4;
  Random random(seed_ + packed_.size());
  const std::vector<sdk::Candidate> candidates = session_.propose(request_);
  const sdk::Candidate* sampled = &candidates[random() % candidates.size()];
  const uint64_t lot = random();
  const bool sweeps = lot % kCasesForOneSweep == 0;
  if (problem_.shares_candidates && lot % kCasesForOtherKernels != 0) {
    run(candidates[0], candidates[0].default_schedule());
    return;
  }
  for (const sdk::Candidate& candidate : candidates) {
    std::set<sdk::Schedule> schedules;
    if (!session_.target.default_schedules && sweeps) {
      schedules = extreme_schedules(candidate);
    } else if (!session_.target.default_schedules && &candidate == sampled) {
      schedules = {random_schedule(candidate, random)};
    }
    schedules.insert(candidate.default_schedule());
    for (const sdk::Schedule& schedule : schedules) {
      run(candidate, schedule);
    }
  }
}

void Trial::expect_bad_symbols_refused(const Kernel& kernel) {
  const Owned<TenonBinding> binding = bind(kernel);
  for (size_t i = 0; i < request_.symbols.size(); ++i) {
    const auto [minimum, maximum, divisor] = request_.symbols[i];
    std::vector<int64_t> symbols = problem_.launches[0];
    const int64_t between = symbols[i] + (symbols[i] > minimum ? -1 : 1);
    for (const int64_t bad : {minimum - divisor, maximum + divisor, divisor > 1 ? between : -1}) {
      symbols[i] = bad;
      check_refused(session_.api.launch(queue, binding.get(), symbols.data(),
                                        static_cast<uint32_t>(symbols.size())),
                    TENON_INVALID_ARGUMENT,
                    text(describe(request_), "a launch", describe(symbols)));
    }
  }
}

void Trial::run_without_handles(Kernel kernel) {
  load();
  Buffers copies = snapshot();
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    if (!problem_.request.writes(i) && !overwritten(i)) {
      std::swap(buffers_[i], copies[i]);
    }
  }
  const Owned<TenonBinding> binding = bind(kernel);
  kernel.handle.reset();
  std::vector<uint64_t> released{scratch_.bytes + 2 * kGuardBytes,
                                 persistent_.bytes + 2 * kGuardBytes};
  scratch_ = {};
  persistent_ = {};
  for (int32_t i = 0; i < std::ssize(buffers_); ++i) {
    if (!problem_.request.writes(i) && !overwritten(i)) {
      buffers_[i] = std::move(copies[i]);
    }
    for (const Image& image : expectations_[0]->before()[i]) {
      released.push_back(image.bytes.size());
    }
  }
  for (const auto& [operand, memory] : std::exchange(packed_, {})) {
    released.push_back(memory.bytes + 2 * kGuardBytes);
  }
  // New buffers of the same sizes take the place of any that the plugin has freed.
  std::vector<Guarded> successors;
  std::ranges::transform(released, std::back_inserter(successors), [&](uint64_t bytes) {
    return guarded(std::max<int64_t>(static_cast<int64_t>(bytes) - 2 * kGuardBytes, 0), kPoison);
  });
  try {
    launch(queue, binding.get());
    verify();
  } catch (const Failure& failure) {
    throw Failure(text(failure.what(),
                       "\nafter the release of the kernel, the workspaces and the inputs\n",
                       describe(request_)));
  }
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
    return (node.op == TENON_OP_MATMUL || node.op == TENON_OP_INDEXED_MATMUL) &&
           (request.values[node.inputs[0]].scheme || request.values[node.inputs[1]].scheme);
  });
}

}  // namespace

void run_problem(const Session& session, const Problem& problem, uint64_t seed) {
  if (session.fixed_sizes && !problem.request.symbols.empty()) {
    for (size_t launch = 0; launch < problem.launches.size(); ++launch) {
      run_problem(session, problem.fixed_at(launch), seed);
    }
    return;
  }
  for (const sdk::Value& value : problem.request.values) {
    if (value.scheme && !value.scheme->decoder.table.empty() && session.api.ir_version < 2) {
      throw Unsupported("a codebook needs version 2 of the kernel IR");
    }
  }
  for (const sdk::Node& node : problem.request.nodes) {
    if (const uint32_t minor = sdk::first_abi_minor(node); minor > session.api.abi_minor) {
      throw Unsupported(text("this ", sdk::op_name(node.op), " needs ABI 1.", minor));
    }
  }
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
