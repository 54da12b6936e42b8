// tenon devices
#include "commands/devices.hpp"

#include <iomanip>

#include "commands/commands.hpp"
#include "commands/output.hpp"
#include "console.hpp"

namespace tenon::host {

const char* class_name(const TenonDeviceInfo& info) {
  constexpr std::array kNames{"discrete", "integrated", "cpu", "software"};
  return kNames.at(info.device_class - TENON_CLASS_DISCRETE);
}

namespace {

std::vector<std::string> feature_names(const TenonDeviceInfo& info) {
  constexpr std::array kNames{"planes",  "cooperative_matrix", "ray_query", "async_proxy",
                              "atomics", "device_memory_scope"};
  std::vector<std::string> names;
  for (size_t bit = 0; bit < kNames.size(); ++bit) {
    if ((info.features >> bit & 1U) != 0) {
      names.emplace_back(kNames[bit]);
    }
  }
  return names;
}

Json as_json(const Runtime& runtime, const std::string& chosen) {
  Json result{{"devices", Json::array()},
              {"default", chosen.empty() ? Json() : Json(chosen)},
              {"rejected", Json::array()}};
  for (const TenonDeviceEntry& device : runtime.devices()) {
    const TenonDeviceInfo& info = *device.info;
    result["devices"].push_back({{"id", device.id},
                                 {"plugin", device.plugin},
                                 {"name", info.name},
                                 {"class", class_name(info)},
                                 {"features", feature_names(info)},
                                 {"driver", info.driver},
                                 {"memory_bytes", info.memory_bytes},
                                 {"hardware", device.hardware},
                                 {"path", device.plugin_path}});
  }
  for (const TenonRejection& rejection : runtime.rejections()) {
    result["rejected"].push_back({{"path", rejection.path}, {"reason", rejection.reason}});
  }
  return result;
}

}  // namespace

void list_devices(const Options& options) {
  const Runtime runtime = open_runtime(options);
  std::string chosen;
  try {
    chosen = runtime.find_device().id;
  } catch (const Error& error) {
    notice(error.what());
  }
  if (options.json) {
    print(as_json(runtime, chosen));
    return;
  }
  std::vector<TenonDeviceEntry> devices = runtime.devices();
  std::ranges::stable_sort(devices, {}, &TenonDeviceEntry::hardware);
  for (const TenonDeviceEntry& device : devices) {
    const TenonDeviceInfo& info = *device.info;
    if (&device == devices.data() || (&device - 1)->hardware != device.hardware) {
      std::cout << info.name << ", " << size_text(static_cast<double>(info.memory_bytes)) << '\n';
    }
    std::cout << "  " << std::left << std::setw(11) << device.id << std::setw(11)
              << class_name(info) << info.driver << (device.id == chosen ? "  (default)" : "")
              << '\n';
  }
  for (const TenonRejection& rejection : runtime.rejections()) {
    std::cout << "not used: " << rejection.path << "\n  " << rejection.reason << '\n';
  }
}

}  // namespace tenon::host
