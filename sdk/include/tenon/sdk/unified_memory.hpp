// The free memory of a GPU that shares the host's.
#pragma once

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>

namespace tenon::sdk {

/// What such a GPU can still get, of its `total`. Its driver reports the host's unused memory,
/// which leaves out the page cache: that holds the very model that is being loaded, and Linux gives
/// it up on demand. A GPU with memory set aside for it may report more than the host has.
inline uint64_t free_unified_bytes(uint64_t reported, uint64_t total) {
  std::ifstream figures("/proc/meminfo");
  std::string word;
  while (figures >> word && word != "MemAvailable:") {
  }
  uint64_t kibibytes = 0;
  figures >> kibibytes;
  return std::max(reported, std::min(total, kibibytes << 10));
}

}  // namespace tenon::sdk
