// The search for one request's fastest kernel.
#pragma once

#include <chrono>

#include "tuning/store.hpp"

namespace tenon::core {

using Clock = std::chrono::steady_clock;

/// Groups that have one request.
struct Task {
  const Graph& graph;
  std::span<const Region> regions;
  std::vector<const Group*> groups;
  Proposal proposal;
};

struct Findings {
  Verdict verdict;
  uint32_t points = 0;  // in the space
  uint32_t tried = 0;
  uint32_t samples = 0;
  std::string
      notes{};  // a line for each reason to prune, each kernel timed or dropped, and each pause
};

/// Whether the task has more than its default to offer.
bool has_alternatives(const Task& task);

/// Starts nothing that it expects to end after `deadline`. `judge` is the CPU, or null.
Findings search(const Device& device, const Device* judge, const Roofline& roofline,
                const Task& task, Clock::time_point deadline);

}  // namespace tenon::core
