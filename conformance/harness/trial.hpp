// Runs a problem on a device, and checks everything that comes back.
#pragma once

#include "harness/images.hpp"

namespace tenon::conformance {

/// An operand that lies far into a large buffer, or whose rows lie far apart. The bytes between
/// are never touched, so it is cheap.
struct Distance {
  int32_t operand = sdk::kNone;  // plain and dense, with constant sizes
  uint64_t offset = 0;           // a multiple of 256
  int64_t first_stride = 0;      // in place of its own, unless 0
};

/// A problem's operands in device memory.
class Trial {
 public:
  /// For each operand, its three parts.
  using Buffers = std::vector<std::array<Owned<TenonBuffer>, 3>>;

  Trial(const Session& session, Problem problem, uint64_t seed, Distance distance = {});

  /// Has the plugin pack the constants. Returns whether it chose a layout for any.
  bool pack();
  const sdk::Request& request() const { return request_; }
  const std::vector<std::vector<int64_t>>& launches() const { return problem_.launches; }

  /// Binds a kernel, with fresh workspaces between guards.
  Owned<TenonBinding> bind(const Kernel& kernel);
  /// Prepares and binds the plugin's own choice.
  Owned<TenonBinding> bind_default() { return bind(session_.prepare(request_)); }
  /// Writes the operands as they are before a launch, and poisons the scratch memory.
  void load(size_t launch = 0);
  void launch(TenonQueue* on, TenonBinding* binding, size_t launch = 0) const;
  /// The bytes of every operand's buffers.
  std::vector<Bytes> read() const { return read(buffers_); }
  /// Checks every buffer, and returns what `read` does.
  std::vector<Bytes> verify(size_t launch = 0) const { return verify(buffers_, launch); }
  /// Copies every buffer on the device, so that a launch can be checked after the next has run.
  Buffers snapshot() const;
  std::vector<Bytes> verify(const Buffers& buffers, size_t launch) const;

  /// Each launch, twice: the second time as a replay, where the plugin has them.
  void run(const Kernel& kernel, const std::string& kernel_name);
  void run(const sdk::Candidate& candidate, const sdk::Schedule& schedule);
  /// The same for every candidate at its default schedule, and for some other schedules.
  void run_all();
  /// Launches each symbol outside its range, and off its divisor.
  void expect_bad_symbols_refused(const Kernel& kernel);
  /// One launch of a binding that alone keeps its kernel, its workspaces and its inputs alive.
  /// Nothing can run after it.
  void run_without_handles(Kernel kernel);

  /// The one that loads, packs and reads. At first it is the session's.
  TenonQueue* queue;

 private:
  struct Guarded {
    Owned<TenonBuffer> buffer;
    uint64_t bytes = 0;

    TenonRegion region() const { return {bytes > 0 ? buffer.get() : nullptr, kGuardBytes}; }
  };
  /// Bytes of an image, and their place in its buffer.
  struct Piece {
    uint64_t first;
    uint64_t count;
    uint64_t offset;
  };

  std::vector<Bytes> read(const Buffers& buffers) const;
  std::vector<Piece> pieces_of(int32_t operand, size_t part) const;
  void write(int32_t operand, size_t part, const Bytes& image) const;
  Guarded guarded(uint64_t bytes, uint8_t content) const;
  void verify_guards(const Guarded& memory, std::string_view name) const;
  bool overwritten(int32_t operand) const;

  const Session& session_;
  Problem problem_;
  uint64_t seed_;
  Distance distance_;
  sdk::Request request_;  // as the plugin gets it: with layouts, a distance and unused aliases
  std::vector<std::unique_ptr<Expectation>> expectations_;
  Buffers buffers_;
  std::map<int32_t, Guarded> packed_;
  Guarded scratch_;
  Guarded persistent_;
};

/// Each axis at one of its values.
sdk::Schedule random_schedule(const sdk::Candidate& candidate, Random& random);

/// Runs a problem as it is, and again with its constants packed. A plugin that knows the precision
/// HALF gets that in place of MIXED, and MIXED too where the two differ.
void run_problem(const Session& session, const Problem& problem, uint64_t seed);

}  // namespace tenon::conformance
