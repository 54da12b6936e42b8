#include "harness/session.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <future>
#include <sstream>
#include <utility>

#include "harness/requests.hpp"
#include "harness/sha256.hpp"
#include "tenon/sdk/error.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::conformance {
namespace {

using sdk::text;

thread_local std::string last_error;

std::filesystem::path cache_file(void* context, const void* key, uint64_t key_bytes) {
  return static_cast<const Target*>(context)->cache /
         sha256({static_cast<const char*>(key), key_bytes});
}

void cache_load(void* context, const void* key, uint64_t key_bytes, TenonBytesSink sink,
                void* user) {
  if (const std::ifstream file{cache_file(context, key, key_bytes), std::ios::binary}) {
    const std::string bytes = (std::ostringstream() << file.rdbuf()).str();
    sink(user, bytes.data(), bytes.size());
  }
}

void cache_store(void* context, const void* key, uint64_t key_bytes, const void* bytes,
                 uint64_t count) {
  const std::filesystem::path path = cache_file(context, key, key_bytes);
  const std::string partial = text(path.string(), ".", getpid(), ".", pthread_self());
  std::ofstream file(partial, std::ios::binary);
  file.write(static_cast<const char*>(bytes), static_cast<std::streamsize>(count));
  file.close();
  if (std::error_code ignored; file) {
    std::filesystem::rename(partial, path, ignored);
  }
}

const char* setting(void* context, const char* name) {
  const auto& settings = static_cast<const Target*>(context)->settings;
  const auto found = settings.find(name);
  return found == settings.end() ? nullptr : found->second.c_str();
}

TenonPlugin checked_table(const TenonPlugin* table) {
  if (table == nullptr) {
    throw Failure("tenon_plugin returned NULL");
  }
  if (table->abi_major != TENON_ABI_MAJOR) {
    throw Failure(
        text("the plugin speaks ABI ", table->abi_major, ", and the suite ", TENON_ABI_MAJOR));
  }
  if (table->size < TENON_PLUGIN_REQUIRED_SIZE) {
    throw Failure(
        text("the table has ", table->size, " bytes, and needs ", TENON_PLUGIN_REQUIRED_SIZE));
  }
  for (size_t at = offsetof(TenonPlugin, name); at < TENON_PLUGIN_REQUIRED_SIZE;
       at += sizeof(void*)) {
    const auto member = std::span(reinterpret_cast<const uint8_t*>(table) + at, sizeof(void*));
    if (std::ranges::all_of(member, [](uint8_t byte) { return byte == 0; })) {
      throw Failure(text("the required member at byte ", at, " of the table is NULL"));
    }
  }
  return sdk::read_sized(table);
}

/// A struct with what a later version may have added to it.
template <class Struct>
struct Longer {
  Struct known;
  std::array<uint64_t, 3> added{};
};

bool declines_only_symbols(const Session& session) {
  const sdk::Value row = sdk::Value::dense(TENON_TYPE_F32, {{1, 0}});
  const sdk::Request copy{
      .symbols = {{1, 16}},
      .values = {row, row},
      .nodes = {{TENON_OP_MAP, {0}, {1}, {}, sdk::Expression::identity(TENON_TYPE_F32)}}};
  const auto status_of = [&](const sdk::Request& request) {
    const TenonStatus status = session.api.propose(
        session.device.get(), Lent(request).get(), [](void*, const TenonCandidate*) {}, nullptr);
    take_error();
    return status;
  };
  return status_of(copy) == TENON_DECLINED &&
         status_of(with_fixed_sizes(copy, std::array<int64_t, 1>{16})) == TENON_OK;
}

}  // namespace

std::string take_error() { return std::exchange(last_error, {}); }

void check(TenonStatus status, std::string_view call) {
  if (status == TENON_OK) {
    return;
  }
  const std::string cause = take_error();
  if (cause.empty()) {
    throw Failure(text(call, " returned status ", status, " without giving its cause"));
  }
  if (status == TENON_DECLINED) {
    throw Unsupported(text(call, " declined: ", cause));
  }
  throw Failure(text(call, " returned status ", status, ": ", cause));
}

void check_refused(TenonStatus status, TenonStatus due, std::string_view call) {
  const std::string cause = take_error();
  if (status != due) {
    throw Failure(text(call, " returned status ", status, ", and should return ", due));
  }
  if (cause.empty()) {
    throw Failure(text(call, " returned status ", status, " without giving its cause"));
  }
}

TenonHost host_for(const Target& target) {
  return {sizeof(TenonHost),
          0,
          const_cast<Target*>(&target),
          [](void*, TenonLogLevel, const char*) {},
          [](void*, const char* message) { last_error = message; },
          setting,
          cache_load,
          cache_store};
}

Session::Session(const Target& chosen)
    : target(chosen),
      host(host_for(chosen)),
      library(dlopen(chosen.plugin.c_str(), RTLD_NOW | RTLD_LOCAL), dlclose) {
  if (!library) {
    throw Failure(text("the plugin does not load: ", dlerror()));
  }
  entry = reinterpret_cast<decltype(entry)>(dlsym(library.get(), "tenon_plugin"));
  if (entry == nullptr) {
    throw Failure("the library does not export tenon_plugin");
  }
  api = checked_table(entry(TENON_ABI_MAJOR, TENON_ABI_MINOR));

  TenonInstance* created = nullptr;
  check(api.instance_create(&host, &created, &device_count), "instance_create");
  instance = {created, api.instance_release};
  info.size = sizeof info;
  check(api.device_info(created, target.device, &info), "device_info");
  TenonDevice* opened = nullptr;
  check(api.device_create(created, target.device, &opened), "device_create");
  device = {opened, api.device_release};
  queue = create_queue();
  fixed_sizes = declines_only_symbols(*this);
}

Owned<TenonBuffer> Session::allocate(uint64_t bytes) const {
  TenonBuffer* buffer = nullptr;
  check(api.buffer_create(device.get(), bytes, &buffer), "buffer_create");
  return {buffer, api.buffer_release};
}

Owned<TenonBuffer> Session::upload(const Bytes& bytes) const {
  Owned<TenonBuffer> buffer = allocate(bytes.size());
  check(api.write(queue.get(), {buffer.get(), 0}, bytes.data(), bytes.size()), "write");
  return buffer;
}

Bytes Session::download(TenonBuffer* buffer, uint64_t bytes, uint64_t offset) const {
  Bytes copy(bytes, 0xcd);
  check(api.read(queue.get(), copy.data(), {buffer, offset}, bytes), "read");
  return copy;
}

Owned<TenonQueue> Session::create_queue() const {
  TenonQueue* created = nullptr;
  check(api.queue_create(device.get(), &created), "queue_create");
  return {created, api.queue_release};
}

Owned<TenonEvent> Session::record(TenonQueue* on) const {
  TenonEvent* event = nullptr;
  check(api.event_record(on, &event), "event_record");
  return {event, api.event_release};
}

std::vector<sdk::Candidate> Session::propose(const TenonRequest* request) const {
  std::vector<sdk::Candidate> candidates;
  const auto keep = [](void* user, const TenonCandidate* candidate) {
    sdk::guard(
        [&] {
          static_cast<decltype(candidates)*>(user)->push_back(sdk::Candidate::from_abi(candidate));
        },
        [&](const char*) { static_cast<decltype(candidates)*>(user)->emplace_back(); });
  };
  check(api.propose(device.get(), request, keep, &candidates), "propose");
  if (candidates.empty()) {
    throw Failure("propose gave no candidate, and did not decline");
  }
  for (const sdk::Candidate& each : candidates) {
    if (each.id.empty() || std::ranges::count(candidates, each.id, &sdk::Candidate::id) > 1) {
      throw Failure(text("the candidate \"", each.id, "\" needs an id of its own, and named axes"));
    }
    for (const sdk::Axis& axis : each.axes) {
      if (std::ranges::adjacent_find(axis.values, std::greater_equal()) != axis.values.end() ||
          std::ranges::count(axis.values, axis.default_value) == 0) {
        throw Failure(
            text("the axis ", axis.name, " of ", each.id, " must ascend, and hold its default"));
      }
    }
  }
  return candidates;
}

Kernel Session::prepare(const TenonRequest* request, const sdk::Candidate& candidate,
                        const sdk::Schedule& schedule) const {
  TenonKernel* kernel = nullptr;
  auto needs = sdk::sized<TenonKernelInfo>();
  check(api.prepare(device.get(), request, candidate.id.c_str(), schedule.data(),
                    static_cast<uint32_t>(schedule.size()), &kernel, &needs),
        "prepare");
  return {{kernel, api.kernel_release}, needs};
}

std::vector<sdk::Candidate> Session::propose(const sdk::Request& request) const {
  return propose(Lent(request).get());
}

Kernel Session::prepare(const sdk::Request& request, const sdk::Candidate& candidate,
                        const sdk::Schedule& schedule) const {
  return prepare(Lent(request).get(), candidate, schedule);
}

Kernel Session::prepare(const sdk::Request& request) const {
  const sdk::Candidate candidate = propose(request)[0];
  return prepare(request, candidate, candidate.default_schedule());
}

Owned<TenonBinding> Session::bind(const Kernel& kernel, const sdk::Request& request,
                                  std::span<const Place> operands, TenonRegion scratch,
                                  TenonRegion persistent) const {
  using Handle = Longer<TenonTensorHandle>;
  const Lent lent(request);
  std::vector<Handle> tensors;
  for (const Place& place : operands) {
    const TenonValue* value = &lent.get()->values[tensors.size()];
    tensors.push_back({{sizeof(Handle), 0, value, place[0], place[1], place[2]}});
  }
  TenonBinding* binding = nullptr;
  check(api.bind(kernel.handle.get(), &tensors[0].known, static_cast<uint32_t>(tensors.size()),
                 sizeof(Handle), scratch, persistent, &binding),
        "bind");
  scribble(tensors.data(), tensors.size() * sizeof(Handle));
  return {binding, api.binding_release};
}

void Session::launch(TenonQueue* on, const Launch& launch) const {
  const std::vector<int64_t> symbols = launch.symbols;
  check(api.launch(on, launch.binding, symbols.data(), static_cast<uint32_t>(symbols.size())),
        "launch");
  scribble(symbols.data(), symbols.size() * sizeof(int64_t));
}

Owned<TenonReplay> Session::record(const std::vector<Launch>& launches) const {
  using Step = Longer<TenonLaunch>;
  const auto* replays =
      find_extension<TenonReplayExtension>(TENON_REPLAY_EXTENSION, TENON_REPLAY_VERSION);
  if (replays == nullptr) {
    return {};
  }
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): they are overwritten below
  const std::vector<Launch> copies = launches;
  std::vector<Step> steps;
  steps.reserve(copies.size());
  for (const auto& [binding, symbols] : copies) {
    steps.push_back(
        {{sizeof(Step), static_cast<uint32_t>(symbols.size()), symbols.data(), binding}});
  }
  TenonReplay* replay = nullptr;
  const TenonStatus status = replays->record(
      device.get(), &steps[0].known, static_cast<uint32_t>(steps.size()), sizeof(Step), &replay);
  for (const Launch& each : copies) {
    scribble(each.symbols.data(), each.symbols.size() * sizeof(int64_t));
  }
  scribble(steps.data(), steps.size() * sizeof(Step));
  if (status == TENON_DECLINED) {
    take_error();
    return {};
  }
  check(status, "recording a replay");
  return {replay, replays->release};
}

void Session::launch(TenonQueue* on, TenonReplay* replay) const {
  check(extension<TenonReplayExtension>(TENON_REPLAY_EXTENSION, TENON_REPLAY_VERSION)
            .launch(on, replay),
        "launching a replay");
}

void Session::occupy(TenonQueue* on, uint64_t bytes) const {
  const auto buffer = allocate(bytes);
  for (uint8_t i = 0; i < 16; ++i) {
    check(api.fill(on, {buffer.get(), 0}, i, bytes), "fill");
  }
}

void on_threads(const Session& shared, Devices devices, uint64_t count,
                const std::function<void(const Session&, uint64_t)>& body) {
  std::vector<std::future<void>> threads;
  threads.reserve(count);
  for (uint64_t i = 0; i < count; ++i) {
    threads.push_back(std::async(std::launch::async, [&, i] {
      Session session(shared.target);
      if (devices == Devices::Shared) {
        session.device = {shared.device.get(), +[](TenonDevice*) {}};
        session.queue = shared.create_queue();
      }
      body(session, i);
    }));
  }
  for (std::future<void>& thread : threads) {
    thread.get();
  }
}

TenonPrecision Session::precision_for(TenonPrecision wanted) const {
  const bool unknown = wanted == TENON_PRECISION_HALF && api.abi_minor == 0;
  return unknown ? TenonPrecision{TENON_PRECISION_MIXED} : wanted;
}

}  // namespace tenon::conformance
