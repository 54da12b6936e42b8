// Fair timing of several kernels against one another.
#pragma once

#include <cmath>

#include "tuning/search.hpp"
#include "tuning/workbench.hpp"

namespace tenon::core {

struct Runner {
  std::string name;
  /// Compiles its kernels. It may be called on any thread.
  std::function<std::vector<Part>()> prepare;
  std::vector<Part> parts{};
  std::optional<Trial> trial{};
  double seconds = INFINITY;  // the median in its last race
  bool dropped = false;
};

/// The deadline has come.
struct OutOfTime {};

using Samples = std::map<Runner*, std::vector<double>>;

enum class Rounds : uint8_t {
  One,
  /// One, which ends early on a device whose timings are steady.
  UntilClear,
  /// The slower half leaves after each round and the next round is twice as long, while several
  /// rivals are left and the pace does not lead.
  Halving,
};

class Track {
 public:
  Track(const Device& device, const Task& task, double least_seconds, Clock::time_point deadline,
        Findings& findings);

  /// Times the runners in turn, again and again, and returns the fastest. The first is the pace: it
  /// stays in, and it shows if the device slows down.
  Runner& race(std::vector<Runner*> runners, int samples_in_round, Rounds rounds);
  /// A runner that fails, or is wrong, is logged and runs no more.
  void drop(Runner& runner, const std::string& cause);
  /// Throws OutOfTime unless there is room for so many seconds.
  void require_time(double seconds) const;
  void note(const std::string& line);

 private:
  void prepare(std::span<Runner* const> runners);
  void sample(std::span<Runner* const> runners, Samples& samples);
  void pause() const;
  void cool_down();
  /// Returns whether it had to: the round's times are then void.
  bool sit_out_throttling(const Runner& pace);

  const Device& device_;
  const Task& task_;
  Clock::time_point deadline_;
  Findings& findings_;
  Workbench bench_;
  int64_t runs_in_batch_;
  double batch_seconds_;
  double compile_seconds_ = 0;
  double best_pace_ = INFINITY;
};

}  // namespace tenon::core
