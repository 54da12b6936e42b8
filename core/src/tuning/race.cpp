#include "tuning/race.hpp"

#include <algorithm>
#include <thread>

#include "support/error.hpp"
#include "support/parallel.hpp"

namespace tenon::core {
namespace {

/// A sample should last so long, which is far above any clock's grain.
constexpr double kSampleSeconds = 3e-4;
constexpr double kMostRunsInBatch = 32;
constexpr size_t kMostTwins = 64;
constexpr auto kPause = std::chrono::milliseconds(50);
constexpr int kMostPauses = 1200;
/// The pace is so much slower than it was only if the device has slowed down.
constexpr double kThrottled = 1.5;
constexpr int kMostThrottledPauses = 40;
constexpr int kMostRestarts = 2;
/// A rival that is slower than the best by this factor leaves a race at once.
constexpr double kFarBehind = 1.25;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

/// Returns the cause of a failure that leaves the device working.
std::string failure_of(const std::function<void()>& body) {
  try {
    body();
    return "";
  } catch (const sdk::Error& error) {
    if (error.status() == TENON_DEVICE_FAILED) {
      throw;
    }
    return error.what();
  }
}

/// Whether more samples would change nothing: each runner's agree, or one's are all far ahead.
bool is_clear(const Samples& samples) {
  constexpr size_t kLeastSamples = 3;
  constexpr double kSteady = 1.02;
  constexpr double kAhead = 1.04;
  if (samples.empty() || samples.begin()->second.size() < kLeastSamples) {
    return false;
  }
  std::vector<std::pair<double, double>> ranges;
  for (const auto& [runner, seconds] : samples) {
    ranges.emplace_back(std::ranges::min(seconds), std::ranges::max(seconds));
  }
  std::ranges::sort(ranges);
  return (ranges.size() > 1 && kAhead * ranges[0].second < ranges[1].first) ||
         std::ranges::all_of(ranges,
                             [](auto range) { return range.second <= kSteady * range.first; });
}

}  // namespace

Track::Track(const Device& device, const Task& task, double least_seconds,
             Clock::time_point deadline, Findings& findings)
    : device_(device),
      task_(task),
      deadline_(deadline),
      findings_(findings),
      bench_(device, task.graph, task.regions),
      runs_in_batch_(
          static_cast<int64_t>(std::clamp(kSampleSeconds / least_seconds, 1.0, kMostRunsInBatch))),
      batch_seconds_(least_seconds * static_cast<double>(runs_in_batch_)) {}

void Track::note(const std::string& line) {
  findings_.notes += line + "\n";
  device_.runtime().log().write(TENON_LOG_DEBUG,
                                text("tuning ", task_.groups[0]->ops(), ": ", line));
}

void Track::drop(Runner& runner, const std::string& cause) {
  runner = {.name = runner.name, .prepare = {}, .dropped = true};
  const std::string line = text("dropped ", runner.name, ": ", cause);
  findings_.notes += line + "\n";
  device_.runtime().log().write(TENON_LOG_INFO,
                                text("tuning ", task_.groups[0]->ops(), ": ", line));
}

void Track::require_time(double seconds) const {
  if (deadline_ != Clock::time_point::max() && seconds >= -seconds_since(deadline_)) {
    throw OutOfTime{};
  }
}

void Track::prepare(std::span<Runner* const> runners) {
  std::vector<Runner*> fresh;
  std::ranges::copy_if(runners, std::back_inserter(fresh),
                       [](const Runner* each) { return !each->trial && !each->dropped; });
  const size_t threads = std::max(std::thread::hardware_concurrency(), 1U);
  for (size_t first = 0; first < fresh.size(); first += threads) {
    const std::span wave = std::span(fresh).subspan(first, std::min(threads, fresh.size() - first));
    require_time(compile_seconds_ + batch_seconds_);
    const Clock::time_point start = Clock::now();
    std::vector<std::string> failures(wave.size());
    in_parallel(wave.size(), [&](size_t i) {
      failures[i] = failure_of([&] { wave[i]->parts = wave[i]->prepare(); });
    });
    compile_seconds_ = std::max(compile_seconds_, seconds_since(start));
    for (size_t i = 0; i < wave.size(); ++i) {
      require_time(batch_seconds_);
      const std::span twins =
          std::span(task_.groups).first(std::min(task_.groups.size(), kMostTwins));
      const std::string failure = !failures[i].empty() ? failures[i] : failure_of([&] {
        // The first run warms up, and is not counted.
        bench_.time(wave[i]->trial.emplace(
            bench_.make_trial(wave[i]->parts, *task_.groups[0], twins, runs_in_batch_)));
      });
      ++findings_.tried;
      if (!failure.empty()) {
        drop(*wave[i], failure);
      }
    }
  }
}

void Track::pause() const {
  require_time(std::chrono::duration<double>(kPause).count());
  std::this_thread::sleep_for(kPause);
}

void Track::cool_down() {
  const double limit = device_.runtime().settings().tuning.temperature_limit;
  for (int pauses = 0; device_.temperature().value_or(limit) > limit; ++pauses) {
    if (pauses == 0) {
      note(text("paused: the device is above ", std::lround(limit), " degrees"));
    } else if (pauses == kMostPauses) {
      throw OutOfTime{};
    }
    pause();
  }
}

bool Track::sit_out_throttling(const Runner& pace) {
  if (!pace.trial || device_.temperature()) {
    return false;
  }
  const auto now = [&] {
    require_time(batch_seconds_);
    ++findings_.samples;
    return pace.trial ? bench_.time(*pace.trial) : 0;
  };
  // The pace ran before its rivals, so a slowdown among them shows only in a sample after them.
  best_pace_ = std::min(best_pace_, pace.seconds);
  double seconds = std::max(pace.seconds, now());
  if (seconds <= kThrottled * best_pace_) {
    return false;
  }
  note("paused: the default has slowed down, as on a device that is throttled");
  for (int pauses = 0; seconds > kThrottled * best_pace_; ++pauses) {
    if (pauses == kMostThrottledPauses) {
      best_pace_ = seconds;  // this is the device's speed now
      break;
    }
    pause();
    seconds = now();
  }
  return true;
}

void Track::sample(std::span<Runner* const> runners, Samples& samples) {
  for (Runner* runner : runners) {
    require_time(batch_seconds_);
    const Clock::time_point start = Clock::now();
    if (const std::optional<Trial>& trial = runner->trial) {
      samples[runner].push_back(bench_.time(*trial));
      runner->seconds = median(samples[runner]);
    }
    batch_seconds_ = seconds_since(start);
    ++findings_.samples;
  }
}

Runner& Track::race(std::vector<Runner*> runners, int samples_in_round, Rounds rounds) {
  Runner* pace = runners[0];
  cool_down();
  prepare(runners);
  std::erase_if(runners, [&](const Runner* each) { return each->dropped && each != pace; });
  const auto time_of = [](const Runner* each) { return each->seconds; };
  for (int restarts = 0;; ++restarts) {
    Samples samples;
    std::vector<Runner*> field = runners;
    for (int count = samples_in_round;; count *= 2) {
      for (int turn = 0; turn < count && !(rounds == Rounds::UntilClear && is_clear(samples));
           ++turn) {
        sample(field, samples);
      }
      std::ranges::stable_sort(field.begin() + 1, field.end(), {}, time_of);
      if (rounds != Rounds::Halving || field.size() <= 2 || pace->seconds <= field[1]->seconds) {
        break;
      }
      field.resize(1 + field.size() / 2);
      while (field.back()->seconds > kFarBehind * field[1]->seconds) {
        field.pop_back();
      }
      if (field.size() == 2) {
        break;
      }
    }
    if (restarts == kMostRestarts || !sit_out_throttling(*pace)) {
      return *std::ranges::min(field, {}, time_of);
    }
  }
}

}  // namespace tenon::core
