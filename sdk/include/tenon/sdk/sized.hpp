// Reading and writing ABI structs that may be shorter or longer than this build's.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace tenon::sdk {

/// A zeroed struct with its size set.
template <class Struct>
Struct sized() {
  Struct result{};
  result.size = sizeof(Struct);
  return result;
}

/// A full copy of the other side's struct, with zeros for the members that it lacks.
template <class Struct>
Struct read_sized(const Struct* theirs) {
  Struct ours{};
  std::memcpy(&ours, theirs, std::min<size_t>(theirs->size, sizeof(Struct)));
  return ours;
}

template <class Struct>
std::vector<Struct> read_sized(const Struct* first, uint32_t count, uint32_t stride) {
  std::vector<Struct> ours;
  ours.reserve(count);
  const auto* bytes = reinterpret_cast<const std::byte*>(first);
  for (size_t i = 0; i < count; ++i) {
    ours.push_back(read_sized(reinterpret_cast<const Struct*>(bytes + i * stride)));
  }
  return ours;
}

/// Fills as much of the other side's struct as it has room for.
template <class Struct>
void write_sized(Struct* theirs, Struct ours) {
  ours.size = std::min<uint32_t>(theirs->size, sizeof(Struct));
  std::memcpy(theirs, &ours, ours.size);
}

}  // namespace tenon::sdk
