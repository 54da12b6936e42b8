#include "speed/speed.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "runner/shared_array.hpp"
#include "speed/processor.hpp"
#include "speed/workload.hpp"

namespace tenon::conformance {
namespace {

constexpr double kLongestLaunchSeconds = 0.06;
constexpr double kSampleSeconds = 0.02;
constexpr size_t kSamples = 5;

/// What a child process finds out about a kernel.
struct Timing {
  int64_t size;
  double seconds;
  bool by_timestamps;
};

bool is_the_processor(const TenonDeviceInfo& info) {
  return info.device_class == TENON_CLASS_CPU || info.device_class == TENON_CLASS_SOFTWARE;
}

/// Enough that half of it overflows the caches of such a device.
uint64_t working_set_bytes(const TenonDeviceInfo& info) {
  const bool is_server = is_the_processor(info) && processor_threads() > 16;
  return (is_server ? 1280 : info.device_class == TENON_CLASS_DISCRETE ? 640 : 320) << 20;
}

const TenonTimestampExtension* timestamps_of(const Session& session) {
  return session.find_extension<TenonTimestampExtension>(TENON_TIMESTAMP_EXTENSION,
                                                         TENON_TIMESTAMP_VERSION);
}

/// For one of so many launches in a row.
double host_seconds(const Session& session, const Workload& workload, int launches) {
  check(session.api.queue_finish(session.queue.get()), "queue_finish");
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < launches; ++i) {
    workload.submit();
  }
  check(session.api.queue_finish(session.queue.get()), "queue_finish");
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / launches;
}

double device_seconds(const Session& session, const Workload& workload, int launches) {
  const TenonTimestampExtension& timestamps = *timestamps_of(session);
  const auto stamp = [&] {
    TenonEvent* event = nullptr;
    check(timestamps.record(session.queue.get(), &event), "recording a timestamp");
    return Owned<TenonEvent>(event, session.api.event_release);
  };
  const Owned<TenonEvent> start = stamp();
  for (int i = 0; i < launches; ++i) {
    workload.submit();
  }
  double seconds = 0;
  check(timestamps.elapsed(start.get(), stamp().get(), &seconds), "elapsed");
  if (!std::isnormal(seconds) || seconds < 0) {
    throw Failure(sdk::text("the timestamps say that it took ", seconds, " seconds"));
  }
  return seconds / launches;
}

/// The largest size that fits, and whose launch should be brief, if one of `size` took `seconds`.
int64_t next_size(const TenonDeviceInfo& info, const StandardKernel& kernel, int64_t size,
                  double seconds) {
  const uint64_t room = std::min({working_set_bytes(info), info.memory_bytes / 2,
                                  info.max_allocation_bytes, info.max_binding_bytes});
  const double most = kernel.amount(size) * kLongestLaunchSeconds / seconds;
  while (size < kernel.most_size && kernel.amount(2 * size) <= most &&
         dense_bytes(kernel.problem({2 * size, false}).request) <= room) {
    size *= 2;
  }
  return size;
}

/// The median of samples, after which the result must be right.
double sampled_seconds(const Session& session, const Workload& workload, double guess) {
  const auto launches = static_cast<int>(std::clamp(kSampleSeconds / guess, 1.0, 1000.0));
  const auto time = timestamps_of(session) != nullptr ? device_seconds : host_seconds;
  workload.poison_result();
  std::array<double, kSamples> samples{};
  std::ranges::generate(samples, [&] { return time(session, workload, launches); });
  workload.verify_result();
  std::ranges::sort(samples);
  return samples[kSamples / 2];
}

/// It starts small, so that a slow device is timed as soon as a fast one.
Timing time_kernel(const Session& session, const StandardKernel& kernel) {
  for (int64_t size = kernel.least_size;;) {
    const Workload workload(session, kernel, size);
    const double first = host_seconds(session, workload, 1);
    const double guess = std::min(first, host_seconds(session, workload, 1));
    const int64_t next = next_size(session.info, kernel, size, guess);
    if (next == size) {
      return {size, sampled_seconds(session, workload, guess), timestamps_of(session) != nullptr};
    }
    size = next;
  }
}

Rates processor_rates(const TenonDeviceInfo& info) {
  if (!is_the_processor(info)) {
    return {};
  }
  const double arithmetic = processor_arithmetic();
  return {processor_bandwidth(working_set_bytes(info)), arithmetic, arithmetic};
}

Roof roof_of(Resource resource, const std::vector<KernelSpeed>& kernels, const Rates& stated,
             const Rates& processor) {
  const auto number = static_cast<size_t>(resource);
  if (stated[number] > 0) {
    return {Roof::Source::Stated, stated[number]};
  }
  Roof roof = processor[number] > 0 ? Roof{Roof::Source::Processor, processor[number]} : Roof{};
  for (const KernelSpeed& each : kernels) {
    if (each.kernel->resource == resource && each.rate() > roof.rate) {
      roof = {Roof::Source::Kernel, each.rate(), each.kernel->name};
    }
  }
  return roof;
}

}  // namespace

std::optional<double> Speed::share(const KernelSpeed& each) const {
  const Roof& roof = roofs[static_cast<size_t>(each.kernel->resource)];
  if (each.seconds == 0 || roof.kernel == each.kernel->name) {
    return std::nullopt;
  }
  return each.rate() / roof.rate;
}

Speed measure_speed(const Target& target, double seconds_per_kernel, const Rates& stated) {
  const std::vector<StandardKernel>& kernels = standard_kernels();
  const SharedArray<Timing> timings(kernels.size());
  const SharedArray<Rates> processor(1);
  Catalog catalog;
  for (size_t i = 0; i < kernels.size(); ++i) {
    catalog.add(Profile::Optional, kernels[i].name, [&, i](const Session& session) {
      timings.elements[i] = time_kernel(session, kernels[i]);
    });
  }
  catalog.add(Profile::Optional, "processor", [&](const Session& session) {
    processor.elements[0] = processor_rates(session.info);
  });
  const Results results =
      supervise(target, catalog.cases, {1, seconds_per_kernel}, [](size_t, const Result&) {});

  Speed speed;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Timing& timing = timings.elements[i];
    speed.kernels.push_back(
        {&kernels[i], results.cases[i], timing.size, timing.seconds, timing.by_timestamps});
  }
  for (const Resource resource : {Resource::Memory, Resource::F32, Resource::F16}) {
    speed.roofs[static_cast<size_t>(resource)] =
        roof_of(resource, speed.kernels, stated, processor.elements[0]);
  }
  return speed;
}

}  // namespace tenon::conformance
