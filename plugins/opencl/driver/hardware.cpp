#include "driver/hardware.hpp"

#include <algorithm>
#include <cstdio>

namespace tenon::opencl {
namespace {

// NVIDIA's attributes that the headers do not name.
constexpr cl_device_info kPciBusNv = 0x4008;
constexpr cl_device_info kPciSlotNv = 0x4009;
constexpr cl_device_info kPciDomainNv = 0x400a;

/// CL_DEVICE_TOPOLOGY_AMD is a type, 17 spare bytes and then the bus, the device and the function.
using TopologyAmd = std::array<uint8_t, 24>;

class Report {
 public:
  Report(const Api& api, cl_device_id device)
      : api_(api), device_(device), extensions_(text(" ", words(CL_DEVICE_EXTENSIONS), " ")) {}

  template <class Result>
  Result get(cl_device_info name) const {
    return query<Result>(api_.clGetDeviceInfo, device_, name);
  }
  template <class Element>
  std::vector<Element> list(cl_device_info name) const {
    return query_array<Element>(api_.clGetDeviceInfo, device_, name);
  }
  std::string words(cl_device_info name) const {
    return query_text(api_.clGetDeviceInfo, device_, name);
  }
  bool has(std::string_view extension) const {
    return extensions_.find(text(" ", extension, " ")) != std::string::npos;
  }
  /// From text such as "OpenCL C 1.2 vendor": 12.
  int version(cl_device_info name) const {
    const std::string line = words(name);
    const size_t major = line.find_first_of("0123456789");
    return major != std::string::npos && major + 2 < line.size()
               ? (line[major] - '0') * 10 + (line[major + 2] - '0')
               : 0;
  }

 private:
  const Api& api_;
  cl_device_id device_;
  std::string extensions_;
};

/// The most work-items in a group that has one axis.
size_t widest_group_of(const Report& report) {
  const auto work_items = report.get<size_t>(CL_DEVICE_MAX_WORK_GROUP_SIZE);
  const auto sizes = report.list<size_t>(CL_DEVICE_MAX_WORK_ITEM_SIZES);
  return sizes.empty() ? work_items : std::min(work_items, sizes[0]);
}

std::string_view flaw_of(const Report& report) {
  if (report.version(CL_DEVICE_VERSION) < 12) {
    return "is older than OpenCL 1.2";
  }
  if (report.get<cl_bool>(CL_DEVICE_AVAILABLE) == CL_FALSE) {
    return "is not available";
  }
  if (report.get<cl_bool>(CL_DEVICE_COMPILER_AVAILABLE) == CL_FALSE) {
    return "has no compiler";
  }
  if (report.get<cl_bool>(CL_DEVICE_ENDIAN_LITTLE) == CL_FALSE) {
    return "is big-endian";
  }
  if (report.words(CL_DEVICE_PROFILE) != "FULL_PROFILE" && !report.has("cles_khr_int64")) {
    return "has no 64-bit integers";
  }
  if (report.get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE) < 32768 || widest_group_of(report) < 32) {
    return "has less than 32 KiB of local memory or 32 work-items in a group";
  }
  return "";
}

std::string pci_address_of(const Report& report) {
  cl_device_pci_bus_info_khr place{};
  if (report.has("cl_khr_pci_bus_info")) {
    place = report.get<cl_device_pci_bus_info_khr>(CL_DEVICE_PCI_BUS_INFO_KHR);
  } else if (report.has("cl_nv_device_attribute_query")) {
    const auto slot = report.get<cl_uint>(kPciSlotNv);
    place = {report.get<cl_uint>(kPciDomainNv), report.get<cl_uint>(kPciBusNv), slot >> 3,
             slot & 7};
  } else if (report.has("cl_amd_device_attribute_query")) {
    const auto topology = report.get<TopologyAmd>(CL_DEVICE_TOPOLOGY_AMD);
    place = {0, topology[21], topology[22], topology[23]};
  }
  // A bridge has the address of all zeros, so it stands for a query that failed.
  if ((place.pci_domain | place.pci_bus | place.pci_device) == 0) {
    return "";
  }
  std::array<char, 16> address{};
  std::snprintf(address.data(), address.size(), "%04x:%02x:%02x.%x", place.pci_domain & 0xffff,
                place.pci_bus & 0xff, place.pci_device & 0xff, place.pci_function & 7);
  return address.data();
}

uint64_t buffer_padding_of(const Report& report) {
  const uint64_t promised = report.get<cl_uint>(CL_DEVICE_MEM_BASE_ADDR_ALIGN) / 8;
  return promised < kBufferAlignment ? kBufferAlignment : 0;
}

TenonDeviceInfo limits_of(const Report& report, const Settings& settings) {
  TenonDeviceInfo limits{};
  limits.size = sizeof(limits);
  const bool processor = (report.get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU) != 0;
  const bool unified = report.get<cl_bool>(CL_DEVICE_HOST_UNIFIED_MEMORY) == CL_TRUE;
  limits.device_class = processor ? TENON_CLASS_SOFTWARE
                        : unified ? TENON_CLASS_INTEGRATED
                                  : TENON_CLASS_DISCRETE;
  if (report.has("cl_khr_device_uuid")) {
    std::ranges::copy(report.get<std::array<uint8_t, 16>>(CL_DEVICE_UUID_KHR), limits.uuid);
  }
  limits.memory_bytes = report.get<cl_ulong>(CL_DEVICE_GLOBAL_MEM_SIZE);
  limits.max_allocation_bytes = limits.max_binding_bytes = std::min<uint64_t>(
      {report.get<cl_ulong>(CL_DEVICE_MAX_MEM_ALLOC_SIZE) - buffer_padding_of(report),
       limits.memory_bytes, static_cast<uint64_t>(settings.max_allocation)});
  limits.shared_memory_bytes = report.get<cl_ulong>(CL_DEVICE_LOCAL_MEM_SIZE);
  const size_t work_items =
      std::min(widest_group_of(report), static_cast<size_t>(settings.max_cube_size));
  limits.max_cube_size_x = limits.max_units_per_cube = static_cast<uint32_t>(work_items);
  limits.max_cubes[0] = INT32_MAX;
  limits.max_cubes[1] = UINT16_MAX;
  limits.max_cubes[2] = 1;
  limits.compute_units = std::max(report.get<cl_uint>(CL_DEVICE_MAX_COMPUTE_UNITS), 1U);
  return limits;
}

std::string later_language_of(const Report& report) {
  if (report.version(CL_DEVICE_VERSION) >= 30) {
    for (const cl_name_version& each :
         report.list<cl_name_version>(CL_DEVICE_OPENCL_C_ALL_VERSIONS)) {
      if (CL_VERSION_MAJOR(each.version) == 3) {
        return "CL3.0";
      }
    }
  }
  return report.version(CL_DEVICE_OPENCL_C_VERSION) >= 20 ? "CL2.0" : "";
}

/// OpenCL C 2.0 has the scope, and 3.0 made it optional. In 1.2 no fence reaches past a work-group.
bool has_device_scope(const Report& report, const std::string& language) {
  if (report.version(CL_DEVICE_VERSION) < 30) {
    return language == "CL2.0";
  }
  const auto reaches = [&](cl_device_info name) {
    constexpr cl_bitfield kNeeded = CL_DEVICE_ATOMIC_ORDER_ACQ_REL | CL_DEVICE_ATOMIC_SCOPE_DEVICE;
    return (report.get<cl_device_atomic_capabilities>(name) & kNeeded) == kNeeded;
  };
  return !language.empty() && reaches(CL_DEVICE_ATOMIC_MEMORY_CAPABILITIES) &&
         reaches(CL_DEVICE_ATOMIC_FENCE_CAPABILITIES);
}

/// Sub-groups serve only where their width is the same in every kernel.
void find_sub_groups(const Report& report, const Settings& settings, Hardware& hardware) {
  const bool standard = report.has("cl_khr_subgroup_shuffle") && !hardware.later_language.empty();
  if (!standard && !report.has("cl_intel_subgroups")) {
    return;
  }
  Tier& tier = hardware.tier;
  const bool chooses = report.has("cl_intel_required_subgroup_size");
  int64_t width = 0;
  if (chooses) {
    const auto widths = report.list<size_t>(CL_DEVICE_SUB_GROUP_SIZES_INTEL);
    for (const int64_t wanted : {settings.plane_width.value_or(16), int64_t{32}, int64_t{8}}) {
      width = width == 0 && std::ranges::count(widths, static_cast<size_t>(wanted)) > 0 ? wanted
                                                                                        : width;
    }
  } else if (report.has("cl_amd_device_attribute_query")) {
    width = report.get<cl_uint>(CL_DEVICE_WAVEFRONT_WIDTH_AMD);
  }
  if (width > 1 && std::has_single_bit(static_cast<uint64_t>(width))) {
    tier.sub_groups = standard ? SubGroups::Khr : SubGroups::Intel;
    tier.sub_group_size = static_cast<int>(width);
    tier.requires_width = chooses;
    tier.sub_group_votes = standard && report.has("cl_khr_subgroup_ballot") && width <= 64;
  }
}

void find_tier(const Report& report, const Settings& settings, Hardware& hardware) {
  Tier& tier = hardware.tier;
  // Inline PTX serves from Volta on, and its tensor cores from Ampere on.
  const cl_uint nvidia = report.has("cl_nv_device_attribute_query") && settings.allows("ptx")
                             ? report.get<cl_uint>(CL_DEVICE_COMPUTE_CAPABILITY_MAJOR_NV)
                             : 0;
  if (settings.allows("planes") && nvidia >= 7) {
    tier = {.sub_groups = SubGroups::Ptx, .sub_group_size = 32, .sub_group_votes = true};
  } else if (settings.allows("planes")) {
    find_sub_groups(report, settings, hardware);
  }
  if (settings.emulated.contains("matrices")) {
    tier.matrices = Matrices::Emulated;
  } else if (settings.allows("matrices") && nvidia >= 8) {
    tier.matrices = Matrices::Ptx;
  }
  const bool amd = report.has("cl_amd_device_attribute_query");
  for (const auto& [dot, promised] :
       {std::pair(Dot::Emulated, settings.emulated.contains("dot")),
        {Dot::Ptx, nvidia >= 6},
        {Dot::Khr, report.has("cl_khr_integer_dot_product") && !hardware.later_language.empty()},
        {Dot::Gcn, amd},
        {Dot::Rdna3, amd}}) {
    if (promised && settings.allows("dot")) {
      hardware.dots.push_back(dot);
    }
  }
  constexpr cl_device_fp_config kExact = CL_FP_CORRECTLY_ROUNDED_DIVIDE_SQRT | CL_FP_DENORM;
  tier.exact_division =
      settings.allows("exact_division") &&
      (report.get<cl_device_fp_config>(CL_DEVICE_SINGLE_FP_CONFIG) & kExact) == kExact;
  tier.half = settings.allows("half") && report.has("cl_khr_fp16") &&
              (report.get<cl_device_fp_config>(CL_DEVICE_HALF_FP_CONFIG) & CL_FP_DENORM) != 0;
  tier.device_scope =
      settings.allows("device_memory_scope") && has_device_scope(report, hardware.later_language);
}

Hardware describe(const Api& api, const Report& report, const Settings& settings,
                  cl_platform_id platform, cl_device_id device) {
  Hardware hardware;
  hardware.platform = platform;
  hardware.device = device;
  // AMD's own name for a device is that of its architecture.
  if (report.has("cl_amd_device_attribute_query")) {
    hardware.name = report.words(CL_DEVICE_BOARD_NAME_AMD);
  }
  if (hardware.name.empty()) {
    hardware.name = report.words(CL_DEVICE_NAME);
  }
  hardware.driver = text(query_text(api.clGetPlatformInfo, platform, CL_PLATFORM_NAME), " ",
                         report.words(CL_DRIVER_VERSION), ", ", report.words(CL_DEVICE_VERSION));
  for (const auto& [label, names] :
       {std::pair(", without ", &settings.disabled), {", emulating ", &settings.emulated}}) {
    for (const std::string& name : *names) {
      hardware.driver += label + name;
    }
  }
  hardware.pci_address = pci_address_of(report);
  hardware.limits = limits_of(report, settings);
  hardware.buffer_padding = buffer_padding_of(report);
  hardware.parameter_bytes = report.get<size_t>(CL_DEVICE_MAX_PARAMETER_SIZE);
  // A global size is a size_t of the device. AMD's driver takes 32 bits whatever that is.
  if (report.get<cl_uint>(CL_DEVICE_ADDRESS_BITS) < 64 ||
      report.has("cl_amd_device_attribute_query")) {
    hardware.most_global_size = UINT32_MAX;
  }
  hardware.later_language = later_language_of(report);
  hardware.command_buffers =
      settings.allows("command_buffers") && report.has("cl_khr_command_buffer");
  hardware.understates_work_group_size = report.has("cl_nv_device_attribute_query");
  find_tier(report, settings, hardware);
  return hardware;
}

/// The result of clGetPlatformIDs or clGetDeviceIDs, given its leading arguments.
template <class Handle, class Function, class... Leading>
std::vector<Handle> handles(Function function, Leading... leading) {
  cl_uint count = 0;
  if (function(leading..., 0, nullptr, &count) != CL_SUCCESS || count == 0) {
    return {};
  }
  std::vector<Handle> found(count);
  return function(leading..., count, found.data(), nullptr) == CL_SUCCESS ? found
                                                                          : std::vector<Handle>{};
}

}  // namespace

TenonDeviceInfo Hardware::info() const {
  TenonDeviceInfo filled = OpenClTarget(limits, tier).device;
  filled.name = name.c_str();
  filled.driver = driver.c_str();
  filled.pci_address = pci_address.c_str();
  return filled;
}

std::vector<Hardware> find_hardware(const Api& api, const Host& host, const Settings& settings) {
  const auto platforms = handles<cl_platform_id>(api.clGetPlatformIDs);
  if (platforms.empty()) {
    fail(TENON_UNAVAILABLE, "the OpenCL loader lists no driver: install your GPU's OpenCL driver");
  }
  std::vector<Hardware> found;
  std::string reasons;
  const auto pass_over = [&](const std::string& reason, bool gpu = false) {
    host.log(gpu ? TENON_LOG_WARNING : TENON_LOG_INFO,
             gpu ? reason + ", so it is not used: update its driver" : reason);
    reasons += text(reasons.empty() ? "" : "; ", reason);
  };
  for (cl_platform_id platform : platforms) {
    const auto devices =
        handles<cl_device_id>(api.clGetDeviceIDs, platform, cl_device_type{CL_DEVICE_TYPE_ALL});
    if (devices.empty()) {
      pass_over(
          text(query_text(api.clGetPlatformInfo, platform, CL_PLATFORM_NAME), " has no device"));
    }
    for (cl_device_id device : devices) {
      const Report report(api, device);
      if (const std::string_view flaw = flaw_of(report); !flaw.empty()) {
        pass_over(text(report.words(CL_DEVICE_NAME), " ", flaw),
                  (report.get<cl_device_type>(CL_DEVICE_TYPE) & CL_DEVICE_TYPE_GPU) != 0);
      } else {
        found.push_back(describe(api, report, settings, platform, device));
      }
    }
  }
  if (found.empty()) {
    fail(TENON_UNAVAILABLE, "no OpenCL device is usable: ", reasons);
  }
  // The plain name "opencl" then means the best of them.
  std::ranges::stable_sort(found, {},
                           [](const Hardware& each) { return each.limits.device_class; });
  return found;
}

}  // namespace tenon::opencl
