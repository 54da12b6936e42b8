#include "processors.hpp"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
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

std::vector<std::string> processors_in_affinity_mask() {
  cpu_set_t mask;
  const bool known = sched_getaffinity(0, sizeof(mask), &mask) == 0;
  const unsigned end = known ? CPU_SETSIZE : std::thread::hardware_concurrency();
  std::vector<std::string> numbers;
  for (unsigned processor = 0; processor < end; ++processor) {
    if (!known || CPU_ISSET(processor, &mask)) {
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
  // Each line is "number:controllers:path". Version 2 names no controllers.
  for (const std::string& line : lines_of(root + "/proc/self/cgroup")) {
    const size_t start = line.find(':') + 1;
    const size_t end = line.find(':', start);
    const std::string controllers = line.substr(start, end - start);
    const bool limits_time =
        controllers.empty() || ("," + controllers + ",").find(",cpu,") != std::string::npos;
    if (end == std::string::npos || !limits_time) {
      continue;
    }
    // Every ancestor's limit applies, and a container may see its own group as the mount's top.
    const std::string mount =
        root + (controllers.empty() ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu");
    for (std::string path = line.substr(end + 1);; path.resize(path.rfind('/'))) {
      if (const std::optional<int> quota = quota_of_group(mount + path)) {
        least = std::min(*quota, least.value_or(*quota));
      }
      if (path.find('/') == std::string::npos) {
        break;
      }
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
    std::string name;
    double thousandths = 0;
    std::ifstream(sensor.path() / "name") >> name;
    if ((name == "coretemp" || name == "k10temp" || name == "cpu_thermal") &&
        std::ifstream(sensor.path() / "temp1_input") >> thousandths) {
      hottest = std::max(hottest.value_or(thousandths / 1000), thousandths / 1000);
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

uint64_t physical_memory_bytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
}

}  // namespace tenon::cpu
