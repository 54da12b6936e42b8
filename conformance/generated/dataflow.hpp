// A model of the ABI in which each byte is known: transfers, and kernels of 32-bit integers whose
// results feed one another. Each call is made on the plugin and on a mirror in host memory.
#pragma once

#include "generated/queues.hpp"
#include "harness/bound.hpp"

namespace tenon::conformance {

/// Objects stand in numbered slots. A step that would break a rule of the ABI is cut to fit, or
/// left out, so any list of steps is legal.
class Dataflow {
 public:
  static constexpr size_t kBuffers = 4;
  static constexpr size_t kBindings = 6;
  static constexpr size_t kReplays = 3;
  static constexpr size_t kSizesOfABinding = 3;

  struct Spot {
    size_t buffer;
    int64_t offset;  // in bytes
  };
  /// y[i] = x[i] * factor + z[i] + i + the sum of each symbol times its number plus one, for i
  /// below symbol 0.
  struct Formula {
    int32_t factor;
    size_t symbols;
    bool in_place;  // z is y
    uint32_t alignment;

    auto operator<=>(const Formula&) const = default;
  };
  struct Call {
    size_t binding;
    size_t size;  // which of the binding's values of the symbols
  };

  Dataflow(const Session& session, const std::array<int64_t, kBuffers>& bytes);

  void renew(size_t buffer, int64_t bytes);
  void write(Route route, Spot target, int64_t count);
  void fill(Route route, Spot target, int64_t count, uint8_t value);
  void copy(Route route, Spot target, Spot source, int64_t count);
  /// From a buffer that is released at once, and whose size is asked for again.
  void copy_from_temporary(Route route, Spot target, int64_t count);
  void verify(Route route, Spot source, int64_t count);
  /// The same read as the last, as a host repeats that of its results.
  void verify_again(Route route) { verify(route, last_read_.first, last_read_.second); }
  /// The operands are x, z and y.
  void bind(size_t slot, Formula formula, std::array<Spot, 3> operands, Bound::Sizes sizes);
  void release_kernels();
  void launch(Route route, const std::vector<Call>& calls, int64_t times);
  void record(size_t slot, const std::vector<Call>& calls, int64_t times);
  void replay(Route route, size_t slot, int64_t times);
  void release_replay(size_t slot);
  /// Calls that must be refused, and change nothing.
  void misuse(Route route, size_t buffer, size_t binding);
  void occupy(Route route);

  Queues queues;

 private:
  struct Memory {
    Owned<TenonBuffer> handle;  // bindings go on using a buffer whose handle is released
    Bytes mirror;
    LastUse use{};
  };
  struct Operand {
    std::shared_ptr<Memory> memory;
    int64_t offset;
  };
  struct Binding {
    Formula formula;
    std::array<Operand, 3> operands;
    Bound::Sizes sizes;
    Bound bound;
  };
  struct Run {
    std::shared_ptr<Binding> binding;
    std::vector<int64_t> symbols;
  };
  struct Replay {
    Owned<TenonReplay> handle;
    std::vector<Run> runs;
  };

  /// The spot inside its buffer, with `count` cut to what follows it.
  TenonRegion fit(Spot spot, int64_t& count) const;
  std::vector<Run> runs_of(const std::vector<Call>& calls, int64_t times, std::string& told) const;
  TenonQueue* follow(Route route, const std::vector<Run>& runs);
  static void mirror(const std::vector<Run>& runs);

  const Session& session_;
  Random random_{1};  // NOLINT(cert-msc32-c,cert-msc51-cpp): a sequence must repeat
  std::array<std::shared_ptr<Memory>, kBuffers> buffers_;
  std::pair<Spot, int64_t> last_read_{{1, 0}, 64};
  std::map<Formula, Prepared> kernels_;
  std::array<std::shared_ptr<Binding>, kBindings> bindings_;
  std::array<Replay, kReplays> replays_;
};

}  // namespace tenon::conformance
