// Kernels and bindings for cases that keep their own memory, on a plugin of any sizes or of fixed
// ones.
#pragma once

#include "harness/session.hpp"

namespace tenon::conformance {

/// The plugin's own choice for a request. A plugin of fixed sizes has a kernel for each size.
class Prepared {
 public:
  Prepared(const Session& session, sdk::Request request)
      : session_(session), request_(std::move(request)) {}

  const Session& session() const { return session_; }
  /// The request as the plugin gets it for these sizes.
  sdk::Request request_at(sdk::SymbolValues symbols) const;
  const Kernel& kernel_at(sdk::SymbolValues symbols);
  /// Their bindings live on.
  void release_kernels() { kernels_.clear(); }

 private:
  const Session& session_;
  sdk::Request request_;
  std::map<std::vector<int64_t>, Kernel> kernels_;
};

/// A request tied to memory, for the sizes that it will be launched with.
class Bound {
 public:
  using Sizes = std::vector<std::vector<int64_t>>;

  /// It makes its own scratch memory, unless it is given some. It waits for the session's queue if
  /// it has persistent memory to clear.
  Bound(Prepared& prepared, const std::vector<TenonRegion>& operands, const Sizes& sizes = {{}},
        TenonRegion scratch = {});

  Launch at(const std::vector<int64_t>& symbols = {}) const;
  /// Replays and submitted work keep what they need.
  void release() { bindings_.clear(); }

 private:
  bool fixed_sizes_;
  std::map<std::vector<int64_t>, Owned<TenonBinding>> bindings_;
};

/// Prepares, binds and launches a request of plain operands and constant sizes.
void launch_once(const Session& session, const sdk::Request& request,
                 const std::vector<TenonRegion>& operands);

}  // namespace tenon::conformance
