// The limits of the host's processor, from loops that no plugin has a part in.
#pragma once

#include <cstdint>

namespace tenon::conformance {

/// How many threads may run at once.
int processor_threads();
/// Bytes a second on all threads: the best of writing, reading and copying so much memory.
double processor_bandwidth(uint64_t bytes);
/// Multiplications and additions of f32 a second, on all threads and in the widest vectors.
double processor_arithmetic();

}  // namespace tenon::conformance
