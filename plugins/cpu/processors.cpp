#include "processors.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <set>
#include <thread>
#include <vector>

namespace tenon::cpu {
namespace {

/// A file that cannot be read has no lines. Streams would bring their locales into the plugin.
std::vector<std::string> lines_of(const std::string& path) {
  const auto close = [](std::FILE* opened) { static_cast<void>(std::fclose(opened)); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "re"), close);
  std::vector<std::string> lines;
  std::array<char, 4096> line{};
  while (file && std::fgets(line.data(), line.size(), file.get()) != nullptr) {
    const std::string_view text = line.data();
    lines.emplace_back(text.substr(0, text.find('\n')));
  }
  return lines;
}

std::string first_line(const std::string& path) {
  const std::vector<std::string> lines = lines_of(path);
  return lines.empty() ? "" : lines[0];
}

/// The whole number that a file starts with.
std::optional<int64_t> number_in(const std::string& path) {
  const std::string line = first_line(path);
  char* end = nullptr;
  const int64_t number = std::strtoll(line.c_str(), &end, 10);
  return end != line.c_str() ? std::optional(number) : std::nullopt;
}

/// The folders of the control groups that may limit the process through a controller.
std::vector<std::string> groups_of(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  // Each line is "number:controllers:path". Version 2 names no controllers.
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    const size_t start = line.find(':') + 1;
    const size_t end = line.find(':', start);
    const std::string controllers = line.substr(start, end - start);
    const bool applies =
        controllers.empty() ||
        ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (end == std::string::npos || !applies) {
      continue;
    }
    // Every ancestor's limit applies, and a container may see its own group as the mount's top.
    const std::string mount =
        root + "/sys/fs/cgroup" + (controllers.empty() ? "" : "/" + controller);
    for (std::string path = line.substr(end + 1);; path.resize(path.rfind('/'))) {
      folders.push_back(mount + path);
      if (path.find('/') == std::string::npos) {
        break;
      }
    }
  }
  return folders;
}

/// Version 2 has "quota period" in one file, and version 1 a file for each.
std::optional<int> quota_of_group(const std::string& folder) {
  std::string limit = first_line(folder + "/cpu.max");
  if (limit.empty()) {
    limit =
        first_line(folder + "/cpu.cfs_quota_us") + " " + first_line(folder + "/cpu.cfs_period_us");
  }
  char* rest = nullptr;
  const int64_t quota = std::strtoll(limit.c_str(), &rest, 10);
  const int64_t period = std::strtoll(rest, nullptr, 10);
  if (quota <= 0 || period <= 0) {
    return std::nullopt;
  }
  return static_cast<int>(std::min<int64_t>((quota - 1) / period + 1, INT32_MAX));
}

/// Empty if it is unknown. Linux refuses a mask that is shorter than its own.
std::vector<cpu_set_t> affinity_mask() {
  constexpr size_t kMostSets = 64;
  for (size_t sets = 1; sets <= kMostSets; sets *= 2) {
    std::vector<cpu_set_t> mask(sets);
    if (sched_getaffinity(0, sets * sizeof(cpu_set_t), mask.data()) == 0) {
      return mask;
    }
    if (errno != EINVAL) {
      break;
    }
  }
  return {};
}

std::vector<std::string> processors_in_affinity_mask() {
  const std::vector<cpu_set_t> mask = affinity_mask();
  const size_t end = mask.empty() ? std::thread::hardware_concurrency() : mask.size() * CPU_SETSIZE;
  std::vector<std::string> numbers;
  for (size_t processor = 0; processor < end; ++processor) {
    if (mask.empty() || CPU_ISSET_S(processor, mask.size() * sizeof(cpu_set_t), mask.data())) {
      numbers.push_back(std::to_string(processor));
    }
  }
  return numbers;
}

int within_quota(size_t count) {
  return std::clamp(static_cast<int>(count), 1, cpu_quota().value_or(INT32_MAX));
}

}  // namespace

std::optional<int> cpu_quota(const std::string& root) {
  std::optional<int> least;
  for (const std::string& folder : groups_of(root, "cpu")) {
    if (const std::optional<int> quota = quota_of_group(folder)) {
      least = std::min(*quota, least.value_or(*quota));
    }
  }
  return least;
}

int usable_processors() { return within_quota(processors_in_affinity_mask().size()); }

int usable_cores() {
  std::set<std::string> cores;
  for (const std::string& number : processors_in_affinity_mask()) {
    const std::string siblings =
        first_line("/sys/devices/system/cpu/cpu" + number + "/topology/thread_siblings_list");
    cores.insert(siblings.empty() ? number : siblings);
  }
  return within_quota(cores.size());
}

std::optional<double> processor_temperature(const std::string& root) {
  std::optional<double> hottest;
  std::error_code absent;
  for (const auto& sensor :
       std::filesystem::directory_iterator(root + "/sys/class/hwmon", absent)) {
    const std::string name = first_line(sensor.path() / "name");
    if (name != "coretemp" && name != "k10temp" && name != "cpu_thermal") {
      continue;
    }
    if (const std::optional<int64_t> thousandths = number_in(sensor.path() / "temp1_input")) {
      const double celsius = static_cast<double>(*thousandths) / 1000;
      hottest = std::max(hottest.value_or(celsius), celsius);
    }
  }
  return hottest;
}

std::string processor_name() {
  for (const std::string& line : lines_of("/proc/cpuinfo")) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) {
      return line.substr(colon + 2);
    }
  }
  return "CPU";
}

uint64_t usable_memory_bytes(const std::string& root) {
  const int64_t pages = sysconf(_SC_PHYS_PAGES);
  int64_t least = pages > 0 ? pages * sysconf(_SC_PAGESIZE) : INT64_MAX;
  for (const std::string& folder : groups_of(root, "memory")) {
    for (const char* file : {"/memory.max", "/memory.limit_in_bytes"}) {
      if (const int64_t limit = number_in(folder + file).value_or(0); limit > 0) {
        least = std::min(least, limit);
      }
    }
  }
  return static_cast<uint64_t>(least);
}

}  // namespace tenon::cpu
