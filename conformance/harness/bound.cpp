#include "harness/bound.hpp"

#include <algorithm>

#include "harness/requests.hpp"

namespace tenon::conformance {
namespace {

/// What tells one of a request's kernels from another.
std::vector<int64_t> size_key(bool fixed_sizes, sdk::SymbolValues symbols) {
  return fixed_sizes ? std::vector(symbols.begin(), symbols.end()) : std::vector<int64_t>();
}

}  // namespace

sdk::Request Prepared::request_at(sdk::SymbolValues symbols) const {
  return session_.fixed_sizes ? with_fixed_sizes(request_, symbols) : request_;
}

const Kernel& Prepared::kernel_at(sdk::SymbolValues symbols) {
  const std::vector<int64_t> key = size_key(session_.fixed_sizes, symbols);
  if (!kernels_.contains(key)) {
    kernels_.emplace(key, session_.prepare(request_at(symbols)));
  }
  return kernels_.at(key);
}

Bound::Bound(Prepared& prepared, const std::vector<TenonRegion>& operands, const Sizes& sizes,
             TenonRegion scratch)
    : fixed_sizes_(prepared.session().fixed_sizes) {
  const Session& session = prepared.session();
  std::vector<Place> places;
  std::ranges::transform(operands, std::back_inserter(places),
                         [](auto each) { return Place{each}; });
  for (const std::vector<int64_t>& symbols : sizes) {
    Owned<TenonBinding>& binding = bindings_[size_key(fixed_sizes_, symbols)];
    if (binding) {
      continue;
    }
    const Kernel& kernel = prepared.kernel_at(symbols);
    Owned<TenonBuffer> own_scratch;
    Owned<TenonBuffer> persistent;
    if (scratch.buffer == nullptr && kernel.info.scratch_bytes > 0) {
      own_scratch = session.allocate(kernel.info.scratch_bytes);
    }
    if (kernel.info.persistent_bytes > 0) {
      persistent = session.upload(Bytes(kernel.info.persistent_bytes));
      check(session.api.queue_finish(session.queue.get()), "queue_finish");
    }
    binding = session.bind(kernel, prepared.request_at(symbols), places,
                           own_scratch ? TenonRegion{own_scratch.get(), 0} : scratch,
                           {persistent.get(), 0});
  }
}

Launch Bound::at(const std::vector<int64_t>& symbols) const {
  return {bindings_.at(size_key(fixed_sizes_, symbols)).get(),
          fixed_sizes_ ? std::vector<int64_t>() : symbols};
}

void launch_once(const Session& session, const sdk::Request& request,
                 const std::vector<TenonRegion>& operands) {
  Prepared prepared(session, request);
  session.launch(session.queue.get(), Bound(prepared, operands).at());
}

}  // namespace tenon::conformance
