#include "generated/dataflow.hpp"

#include <cstring>

#include "harness/content.hpp"
#include "harness/requests.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kLargestSymbol = 1 << 24;
/// The elements that one step's launches may compute.
constexpr int64_t kWorkOfAStep = 1 << 21;

sdk::Request request_of(const Dataflow::Formula& formula) {
  Problem p;
  for (size_t i = 0; i < formula.symbols; ++i) {
    p.symbol({0, kLargestSymbol, 1}, {0});
  }
  const Shape shape{{1, 0}};
  const int32_t x = p.input(kI32, shape);
  const int32_t z = p.input(kI32, shape);
  const int32_t y = p.output(kI32, shape);
  p[x].alignment = p[z].alignment = p[y].alignment = formula.alignment;
  p[y].alias = formula.in_place ? z : kNone;
  p.map({x, z}, {y}, [&](sdk::ExpressionBuilder& builder, const Terms& in) {
    sdk::Term sum = in[0] * formula.factor + in[1] + cast(builder.coordinate(0), kI32);
    for (int64_t i = 0; i < std::ssize(p.request.symbols); ++i) {
      sum = sum + cast(builder.symbol(i), kI32) * static_cast<double>(i + 1);
    }
    return Terms{sum};
  });
  return p.request;
}

bool overlap(TenonRegion a, TenonRegion b, uint64_t bytes) {
  return a.buffer == b.buffer && a.offset < b.offset + bytes && b.offset < a.offset + bytes;
}

}  // namespace

Dataflow::Dataflow(const Session& session, const std::array<int64_t, kBuffers>& bytes)
    : queues(session), session_(session) {
  for (size_t i = 0; i < kBuffers; ++i) {
    renew(i, bytes[i]);
  }
}

void Dataflow::renew(size_t buffer, int64_t bytes) {
  queues.tell(text(buffers_[buffer] ? "release and " : "", "make buffer ", buffer, " of ", bytes,
                   " bytes, and write it"));
  if (buffers_[buffer]) {
    buffers_[buffer]->handle.reset();
  }
  buffers_[buffer] =
      std::make_shared<Memory>(Memory{session_.allocate(bytes), noise(bytes, random_())});
  Memory& memory = *buffers_[buffer];
  // On the last queue, which has seldom waited for the work on the buffer that was released.
  Route route(Choices({}));
  route.queue = Queues::kCount - 1;
  check(session_.api.write(queues.follow(route, {&memory.use}), {memory.handle.get(), 0},
                           memory.mirror.data(), bytes),
        "write");
}

TenonRegion Dataflow::fit(Spot spot, int64_t& count) const {
  const int64_t bytes = std::ssize(buffers_[spot.buffer]->mirror);
  const int64_t offset = spot.offset % bytes;
  count = std::min(count, bytes - offset);
  return {buffers_[spot.buffer]->handle.get(), static_cast<uint64_t>(offset)};
}

void Dataflow::write(Route route, Spot target, int64_t count) {
  const TenonRegion region = fit(target, count);
  Memory& memory = *buffers_[target.buffer];
  TenonQueue* queue = queues.follow(route, {&memory.use});
  queues.tell(text("queue ", route.queue, ": write ", count, " bytes at ", region.offset,
                   " of buffer ", target.buffer));
  // One byte more, so that the source is not aligned.
  Bytes source = noise(count + 1, random_());
  check(session_.api.write(queue, region, &source[1], count), "write");
  std::memcpy(&memory.mirror[region.offset], &source[1], count);
  std::ranges::fill(source, 0);
}

void Dataflow::fill(Route route, Spot target, int64_t count, uint8_t value) {
  const TenonRegion region = fit(target, count);
  Memory& memory = *buffers_[target.buffer];
  TenonQueue* queue = queues.follow(route, {&memory.use});
  queues.tell(text("queue ", route.queue, ": fill ", count, " bytes at ", region.offset,
                   " of buffer ", target.buffer, " with ", value));
  check(session_.api.fill(queue, region, value, count), "fill");
  std::memset(&memory.mirror[region.offset], value, count);
}

void Dataflow::copy(Route route, Spot target, Spot source, int64_t count) {
  const TenonRegion to = fit(target, count);
  const TenonRegion from = fit(source, count);
  if (overlap(to, from, count)) {
    count = std::abs(static_cast<int64_t>(to.offset - from.offset));
  }
  Memory& written = *buffers_[target.buffer];
  Memory& read = *buffers_[source.buffer];
  TenonQueue* queue = queues.follow(route, {&written.use, &read.use});
  queues.tell(text("queue ", route.queue, ": copy ", count, " bytes from ", from.offset,
                   " of buffer ", source.buffer, " to ", to.offset, " of buffer ", target.buffer));
  check(session_.api.copy(queue, to, from, count), "copy");
  std::memcpy(&written.mirror[to.offset], &read.mirror[from.offset], count);
}

void Dataflow::copy_from_temporary(Route route, Spot target, int64_t count) {
  const TenonRegion to = fit(target, count);
  const Owned<TenonQueue> other = session_.create_queue();
  const auto holding = [&](const Bytes& bytes) {
    Owned<TenonBuffer> buffer = session_.allocate(count);
    check(session_.api.write(other.get(), {buffer.get(), 0}, bytes.data(), count), "write");
    check(session_.api.queue_finish(other.get()), "queue_finish");
    return buffer;
  };
  const Bytes bytes = noise(count, random_());
  Owned<TenonBuffer> temporary = holding(bytes);
  Memory& written = *buffers_[target.buffer];
  TenonQueue* queue = queues.follow(route, {&written.use});
  queues.tell(text("queue ", route.queue, ": copy a new buffer of ", count, " bytes to ", to.offset,
                   " of buffer ", target.buffer, "; release it, and write another of its size"));
  check(session_.api.copy(queue, to, {temporary.get(), 0}, count), "copy");
  temporary.reset();
  holding(noise(count, random_()));
  std::ranges::copy(bytes, &written.mirror[to.offset]);
}

void Dataflow::verify(Route route, Spot source, int64_t count) {
  last_read_ = {source, count};
  const TenonRegion region = fit(source, count);
  Memory& memory = *buffers_[source.buffer];
  TenonQueue* queue = queues.follow(route, {&memory.use});
  queues.tell(text("queue ", route.queue, ": read ", count, " bytes at ", region.offset,
                   " of buffer ", source.buffer));
  expect_content(session_, queue, region, std::span(memory.mirror).subspan(region.offset, count));
}

void Dataflow::bind(size_t slot, Formula formula, std::array<Spot, 3> operands,
                    Bound::Sizes sizes) {
  operands[1] = formula.in_place ? operands[2] : operands[1];
  int64_t bytes = 4 * std::ranges::max(sizes)[0];
  std::vector<TenonRegion> regions;
  std::array<Operand, 3> kept;
  std::string told;
  for (size_t i = 0; i < operands.size(); ++i) {
    TenonRegion& region = regions.emplace_back(fit(operands[i], bytes));
    region.offset -= region.offset % formula.alignment;
    kept[i] = {buffers_[operands[i].buffer], static_cast<int64_t>(region.offset)};
    told += text(", ", std::array{"x", "z", "y"}[i], " at ", region.offset, " of buffer ",
                 operands[i].buffer);
  }
  for (size_t i = 0; i < (formula.in_place ? 1 : 2); ++i) {
    if (overlap(regions[i], regions[2], bytes)) {
      bytes = std::abs(kept[i].offset - kept[2].offset);
    }
  }
  for (std::vector<int64_t>& symbols : sizes) {
    symbols[0] = std::min(symbols[0], bytes / 4);
  }
  if (bindings_[slot]) {
    bindings_[slot]->bound.release();
  }
  queues.tell(text(bindings_[slot] ? "release and " : "", "make binding ", slot, " of y = x * ",
                   formula.factor, " + z + ...", told));
  Prepared& prepared = kernels_.try_emplace(formula, session_, request_of(formula)).first->second;
  bindings_[slot] =
      std::make_shared<Binding>(Binding{formula, kept, sizes, {prepared, regions, sizes}});
}

void Dataflow::release_kernels() {
  queues.tell("release the kernels");
  kernels_.clear();
}

std::vector<Dataflow::Run> Dataflow::runs_of(const std::vector<Call>& calls, int64_t times,
                                             std::string& told) const {
  std::vector<Run> once;
  int64_t work = 1;
  for (const auto [slot, size] : calls) {
    if (const std::shared_ptr<Binding>& binding = bindings_[slot]) {
      once.push_back({binding, binding->sizes[size]});
      work += binding->sizes[size][0];
      told += text(" (binding ", slot, describe(binding->sizes[size]), ")");
    }
  }
  times = std::clamp<int64_t>(kWorkOfAStep / work, 1, times);
  told += times > 1 ? text(", all ", times, " times") : "";
  std::vector<Run> runs;
  for (int64_t i = 0; i < times; ++i) {
    runs.insert(runs.end(), once.begin(), once.end());
  }
  return runs;
}

TenonQueue* Dataflow::follow(Route route, const std::vector<Run>& runs) {
  std::vector<LastUse*> uses;
  for (const Run& run : runs) {
    for (const Operand& operand : run.binding->operands) {
      uses.push_back(&operand.memory->use);
    }
  }
  return queues.follow(route, uses);
}

void Dataflow::mirror(const std::vector<Run>& runs) {
  for (const auto& [binding, symbols] : runs) {
    uint32_t added = 0;
    for (size_t i = 0; i < symbols.size(); ++i) {
      added += static_cast<uint32_t>(symbols[i] * static_cast<int64_t>(i + 1));
    }
    const auto words = [&operands = binding->operands](size_t i) {
      return reinterpret_cast<uint32_t*>(&operands[i].memory->mirror[operands[i].offset]);
    };
    const auto [x, z, y] = std::array{words(0), words(1), words(2)};
    for (uint32_t i = 0; i < symbols[0]; ++i) {
      y[i] = x[i] * static_cast<uint32_t>(binding->formula.factor) + z[i] + i + added;
    }
  }
}

void Dataflow::launch(Route route, const std::vector<Call>& calls, int64_t times) {
  std::string told = text("queue ", route.queue, ": launch");
  const std::vector<Run> runs = runs_of(calls, times, told);
  if (runs.empty()) {
    return;
  }
  TenonQueue* queue = follow(route, runs);
  queues.tell(told);
  for (const auto& [binding, symbols] : runs) {
    session_.launch(queue, binding->bound.at(symbols));
  }
  mirror(runs);
}

void Dataflow::record(size_t slot, const std::vector<Call>& calls, int64_t times) {
  std::string told = text("record replay ", slot, " of");
  const std::vector<Run> runs = runs_of(calls, times, told);
  queues.tell(told);
  std::vector<Launch> launches;
  std::ranges::transform(runs, std::back_inserter(launches),
                         [](const Run& run) { return run.binding->bound.at(run.symbols); });
  replays_[slot] = {session_.record(launches), runs};
}

void Dataflow::replay(Route route, size_t slot, int64_t times) {
  const auto& [handle, runs] = replays_[slot];
  if (!handle) {
    return;
  }
  TenonQueue* queue = follow(route, runs);
  queues.tell(text("queue ", route.queue, ": launch replay ", slot,
                   times > 1 ? text(", ", times, " times") : ""));
  for (int64_t i = 0; i < times; ++i) {
    session_.launch(queue, handle.get());
    mirror(runs);
  }
}

void Dataflow::release_replay(size_t slot) {
  if (replays_[slot].handle) {
    queues.tell(text("release replay ", slot));
    replays_[slot] = {};
  }
}

void Dataflow::misuse(Route route, size_t buffer, size_t binding) {
  const TenonPlugin& api = session_.api;
  Memory& memory = *buffers_[buffer];
  TenonQueue* queue = queues.follow(route, {&memory.use});
  queues.tell(text("queue ", route.queue, ": transfers past the end of buffer ", buffer,
                   ", a buffer of too many bytes, and bad symbols for binding ", binding));
  const TenonRegion second_byte{memory.handle.get(), 1};
  Bytes host(memory.mirror.size());
  check_refused(api.write(queue, second_byte, host.data(), host.size()), TENON_INVALID_ARGUMENT,
                "write");
  check_refused(api.fill(queue, second_byte, 0, host.size()), TENON_INVALID_ARGUMENT, "fill");
  TenonBuffer* none = nullptr;
  check_refused(api.buffer_create(session_.device.get(), session_.info.memory_bytes * 4096, &none),
                TENON_OUT_OF_MEMORY, "buffer_create");
  if (!bindings_[binding] || session_.fixed_sizes) {
    return;
  }
  const Binding& bound = *bindings_[binding];
  queue = follow(route, {{bindings_[binding], {}}});
  const auto refuse = [&](size_t symbol, int64_t value) {
    Launch bad = bound.bound.at(bound.sizes[0]);
    bad.symbols[symbol] = value;
    check_refused(api.launch(queue, bad.binding, bad.symbols.data(),
                             static_cast<uint32_t>(bad.symbols.size())),
                  TENON_INVALID_ARGUMENT, text("a launch", describe(bad.symbols)));
  };
  for (size_t symbol = 0; symbol < bound.formula.symbols; ++symbol) {
    refuse(symbol, -1);
    refuse(symbol, kLargestSymbol + 1);
    refuse(symbol, (int64_t{1} << 32) + bound.sizes[0][symbol]);
  }
  // One element more than each operand's buffer has room for.
  for (const auto& [operand, offset] : bound.operands) {
    refuse(0, (std::ssize(operand->mirror) - offset) / 4 + 1);
  }
}

void Dataflow::occupy(Route route) {
  queues.tell(text("queue ", route.queue, ": fill another buffer, for a while"));
  session_.occupy(queues.follow(route, {}), 4 << 20);
}

}  // namespace tenon::conformance
