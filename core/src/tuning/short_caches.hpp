// Trials need their own copy of a state, and a paged cache may fill most of the device.
#pragma once

#include "fusion/fusion.hpp"

namespace tenon::core {

struct ShortenedGroup {
  Graph graph;
  Group group;
};

/// The same work on fewer rows or pages of each large cache. Nothing if the group has none.
std::optional<ShortenedGroup> with_short_caches(const Graph& graph, const Group& group);

}  // namespace tenon::core
