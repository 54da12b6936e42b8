// What the machine and the process's limits leave to compute on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tenon::cpu {

/// The processors' worth of time that the process's control groups allow, rounded up, if they set a
/// limit. /proc and /sys are looked for under `root`.
std::optional<int> cpu_quota(const std::string& root = "");

/// The hardware threads in the calling thread's affinity mask, within the quota.
int usable_processors();
/// The same, but those of one core count once, since they share its vector units.
int usable_cores();

/// Degrees Celsius, of the hottest processor that has a sensor under `root`/sys.
std::optional<double> processor_temperature(const std::string& root = "");

std::string processor_name();
/// The machine's memory, within the limits of the process's control groups.
uint64_t usable_memory_bytes(const std::string& root = "");

struct Tier;
/// The best tier that the processor runs, and that is no higher than the one named `cap`.
Tier choose_tier(const std::optional<std::string>& cap);

}  // namespace tenon::cpu
