// Runs a problem on a device, and checks everything that comes back.
#pragma once

#include <list>

#include "harness/images.hpp"

namespace tenon::conformance {

/// A problem's operands in device memory.
class Trial {
 public:
  Trial(const Session& session, Problem problem, uint64_t seed);

  /// Has the plugin pack the constants. Returns whether it chose a layout for any.
  bool pack();
  const sdk::Request& request() const { return request_; }
  const TenonRequest* abi() const { return abi_->get(); }

  /// Binds a kernel, with fresh workspaces between guards.
  Owned<TenonBinding> bind(const Kernel& kernel);
  /// Prepares and binds the plugin's own choice.
  Owned<TenonBinding> bind_default();
  /// Writes the operands as they are before a launch, and poisons the scratch memory.
  void load(size_t launch = 0);
  void launch(TenonQueue* queue, TenonBinding* binding, size_t launch = 0) const;
  /// The bytes of every operand's buffers.
  std::vector<Bytes> read() const;
  /// Checks every buffer, and returns what `read` does.
  std::vector<Bytes> verify(size_t launch = 0) const;

  /// Every candidate at several schedules, at each launch, twice.
  void run_all();

 private:
  struct Guarded {
    Owned<TenonBuffer> buffer{nullptr, nullptr};
    uint64_t bytes = 0;

    TenonRegion region() const { return {bytes > 0 ? buffer.get() : nullptr, kGuardBytes}; }
  };

  Guarded guarded(uint64_t bytes, uint8_t content) const;
  void verify_guards(const Guarded& memory, std::string_view name) const;
  void run(const sdk::Candidate& candidate, const sdk::Schedule& schedule);
  bool overwritten(int32_t operand) const;

  const Session& session_;
  Problem problem_;
  uint64_t seed_;
  sdk::Request request_;  // with the layouts of packed constants
  std::unique_ptr<sdk::AbiRequest> abi_;
  std::vector<std::unique_ptr<Expectation>> expectations_;
  std::vector<std::vector<Owned<TenonBuffer>>> buffers_;
  std::map<int32_t, Guarded> packed_;
  Guarded scratch_;
  Guarded persistent_;
};

/// Prepares the plugin's own choice for a request of plain operands, and binds it to `regions`.
Owned<TenonBinding> bind_raw(const Session& session, const sdk::Request& request,
                             const std::vector<TenonRegion>& regions);

/// Runs a problem as it is, and again with its constants packed. A plugin that knows the precision
/// HALF gets that in place of MIXED, and MIXED too where the two differ.
void run_problem(const Session& session, const Problem& problem, uint64_t seed);

}  // namespace tenon::conformance
