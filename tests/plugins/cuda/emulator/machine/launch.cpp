#include "machine/launch.hpp"

#include <algorithm>

#include "machine/warp.hpp"

namespace tenon::emulator {
namespace {

/// A cluster is deadlocked after this many rounds with no store, no arrival and no thread's end.
constexpr uint64_t kMostIdleRounds = 1 << 16;

/// Kept between launches, since mapping it anew would take longer than most kernels.
Register* register_file(size_t count) {
  static std::vector<Register> registers;
  if (registers.size() < count) {
    registers = std::vector<Register>(count);
  }
  return registers.data();
}

void build(Cluster& cluster) {
  const Launch& launch = cluster.launch;
  const uint32_t warps = (launch.thread_count() + kWarpSize - 1) / kWarpSize;
  const size_t per_warp = launch.code->register_count;
  Register* registers = register_file(per_warp * warps * launch.cluster_size);
  cluster.ctas.resize(launch.cluster_size);
  for (uint32_t rank = 0; rank < launch.cluster_size; ++rank) {
    Cta& cta = cluster.ctas[rank];
    cta.rank = rank;
    cta.shared.resize(launch.code->syntax.dynamic_shared_address + launch.dynamic_shared_bytes);
    cta.warps.reserve(warps);
    for (uint32_t index = 0; index < warps; ++index, registers += per_warp) {
      cta.warps.emplace_back(cluster, cta, index, registers);
    }
  }
}

void start(Cluster& cluster, const Extent& first_cta) {
  for (Cta& cta : cluster.ctas) {
    cta.index = {first_cta[0] + cta.rank, first_cta[1], first_cta[2]};
    cta.barriers = {};
    cta.live_warps = cta.warps.size();
    std::ranges::fill(cta.shared, kUnwritten);
    for (Warp& warp : cta.warps) {
      warp.start();
    }
  }
}

[[noreturn]] void report_deadlock(const Cluster& cluster) {
  std::string places;
  for (const Cta& cta : cluster.ctas) {
    for (const Warp& warp : cta.warps) {
      places += warp.live != 0 ? "\n  " + warp.describe_wait() : "";
    }
  }
  fail(CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock: no thread makes progress", places);
}

void finish(Cluster& cluster) {
  cluster.idle_rounds = 0;
  while (std::ranges::any_of(cluster.ctas, [](const Cta& cta) { return cta.live_warps > 0; })) {
    if (++cluster.idle_rounds > kMostIdleRounds) {
      report_deadlock(cluster);
    }
    for (Cta& cta : cluster.ctas) {
      std::ranges::for_each(cta.warps, &Warp::take_turn);
    }
  }
}

}  // namespace

void Launch::run(GlobalMemory& memory) {
  try {
    if (code->defect) {
      throw Fault(*code->defect);
    }
    Cluster cluster{*this, memory, {}};
    build(cluster);
    for (uint32_t z = 0; z < grid[2]; ++z) {
      for (uint32_t y = 0; y < grid[1]; ++y) {
        for (uint32_t x = 0; x < grid[0]; x += cluster_size) {
          start(cluster, {x, y, z});
          finish(cluster);
        }
      }
    }
  } catch (const Fault& fault) {
    fail(fault.result, "kernel ", name, ": ", fault.message);
  }
}

}  // namespace tenon::emulator
