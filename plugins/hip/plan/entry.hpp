// A dispatch as a HIP kernel. Its one parameter is a struct: the number of workgroups, the
// addresses and then the numbers.
#pragma once

#include "plan/target.hpp"

namespace tenon::hip {

/// The most that HIP passes to a kernel on both of its platforms.
constexpr size_t kMostArgumentBytes = 4096;

std::string entry_name(const Dispatch& dispatch);
std::string whole_source(const Dispatch& dispatch, const Target& target);

/// The struct for one launch.
struct Arguments {
  Arguments(const Dispatch& dispatch, std::span<std::byte* const> addresses, SymbolValues symbols);

  int64_t workgroups;
  std::array<std::byte, kMostArgumentBytes - sizeof(int64_t)> rest;
};

}  // namespace tenon::hip
