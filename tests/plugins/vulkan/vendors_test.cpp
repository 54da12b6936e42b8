// Other people's GPUs: a real driver, whose answers a stand-in changes to theirs.
#include <gtest/gtest.h>

#include <utility>

#include "driver/kernel.hpp"
#include "tenon/sdk/sized.hpp"

namespace tenon::vulkan {
namespace {

constexpr uint32_t kAmdVendor = 0x1002;
constexpr uint32_t kIntelVendor = 0x8086;
constexpr VkDriverId kRadv = VK_DRIVER_ID_MESA_RADV;
constexpr VkDriverId kAmdvlk = VK_DRIVER_ID_AMD_OPEN_SOURCE;
constexpr VkDriverId kAnv = VK_DRIVER_ID_INTEL_OPEN_SOURCE_MESA;

/// While it lives, the process's first device reports this identity.
class Disguise {
 public:
  explicit Disguise(const Identity& identity) : api_(const_cast<Api&>(Api::shared())) {
    shown = identity;
    real_properties = std::exchange(api_.vkGetPhysicalDeviceProperties, properties);
    real_details = std::exchange(api_.vkGetPhysicalDeviceProperties2, details);
    real_extensions = std::exchange(api_.vkEnumerateDeviceExtensionProperties, extensions);
  }
  Disguise(const Disguise&) = delete;
  Disguise& operator=(const Disguise&) = delete;
  ~Disguise() {
    api_.vkGetPhysicalDeviceProperties = real_properties;
    api_.vkGetPhysicalDeviceProperties2 = real_details;
    api_.vkEnumerateDeviceExtensionProperties = real_extensions;
  }

 private:
  static void properties(VkPhysicalDevice device, VkPhysicalDeviceProperties* all) {
    real_properties(device, all);
    all->vendorID = shown.vendor;
    all->deviceType = shown.discrete ? VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU
                                     : VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU;
  }

  static void details(VkPhysicalDevice device, VkPhysicalDeviceProperties2* all) {
    real_details(device, all);
    void* asked = all->pNext;
    switch (static_cast<VkBaseOutStructure*>(asked)->sType) {
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES:
        static_cast<VkPhysicalDeviceVulkan12Properties*>(asked)->driverID = shown.driver;
        break;
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES: {
        auto* sizes = static_cast<VkPhysicalDeviceSubgroupSizeControlProperties*>(asked);
        sizes->minSubgroupSize = sizes->maxSubgroupSize = shown.narrowest_subgroup;
        break;
      }
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES:
        static_cast<VkPhysicalDeviceShaderIntegerDotProductProperties*>(asked)
            ->integerDotProduct4x8BitPackedMixedSignednessAccelerated = shown.mixed_dot ? 1 : 0;
        break;
      case VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD:
        static_cast<VkPhysicalDeviceShaderCoreProperties2AMD*>(asked)->activeComputeUnitCount =
            shown.compute_units;
        break;
      default:
        break;
    }
  }

  /// The extension that counts compute units is the only one.
  static VkResult extensions(VkPhysicalDevice, const char*, uint32_t* count,
                             VkExtensionProperties* list) {
    *count = shown.compute_units > 0 ? 1 : 0;
    if (list != nullptr) {
      *list = {VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME, 1};
    }
    return VK_SUCCESS;
  }

  static inline Identity shown;
  static inline PFN_vkGetPhysicalDeviceProperties real_properties = nullptr;
  static inline PFN_vkGetPhysicalDeviceProperties2 real_details = nullptr;
  static inline PFN_vkEnumerateDeviceExtensionProperties real_extensions = nullptr;
  Api& api_;
};

class Vendors : public testing::Test {
 protected:
  void SetUp() override {
    std::string reason;
    if (guard([&] { open(); }, [&](const char* cause) { reason = cause; }) != TENON_OK) {
      GTEST_SKIP() << reason;
    }
  }

  void open() {
    compiler.emplace();
    const Api& api = Api::shared();
    uint32_t count = 1;
    api.vkEnumeratePhysicalDevices(api.instance, &count, &device);
    require(device != VK_NULL_HANDLE, "there is no Vulkan device");
    real = describe();
    require(real->properties.apiVersion >= VK_API_VERSION_1_3, "the stand-in needs Vulkan 1.3");
    gpu.emplace(api, *real, *compiler, host);
  }

  std::unique_ptr<Hardware> describe() const {
    return std::make_unique<Hardware>(Api::shared(), device, Settings{host},
                                      [](std::string_view) { return false; });
  }
  std::unique_ptr<Hardware> describe(const Identity& identity) const {
    const Disguise disguise(identity);
    return describe();
  }

  /// For a product of 2^37 operations, which is recorded and never run.
  size_t submissions_on(const Identity& identity) {
    Request request;
    request.values.assign(3, Value::dense(TENON_TYPE_F32, {4096, 4096}));
    request.nodes = {{TENON_OP_MATMUL, {0, 1}, {2}}};
    const Candidate first = gpu::candidates_for(request, real->target).at(0);
    const auto kernel = std::make_shared<PipelineKernel>(
        *gpu, request, gpu::work_for(request, real->target, first.id, first.default_schedule()));
    real->submission = describe(identity)->submission;
    return Recording(*gpu, {{kernel->bind(std::array<Tensor, 3>{}, {}, {}), {}}}).parts().size();
  }

  const TenonHost services = sized<TenonHost>();
  const Host host{&services};
  std::optional<Compiler> compiler;
  VkPhysicalDevice device = VK_NULL_HANDLE;
  std::unique_ptr<Hardware> real;
  std::optional<Gpu> gpu;
};

TEST_F(Vendors, MatricesCountAsSlowOnArcAAndWhereAmdvlkEmulatesThem) {
  const auto slow = [&](const Identity& identity) {
    return describe(identity)->target.slow_matrices;
  };
  EXPECT_TRUE(slow({kIntelVendor, kAnv, true, 8, true})) << "Arc A";
  EXPECT_FALSE(slow({kIntelVendor, kAnv, true, 16, true})) << "Arc B";
  EXPECT_TRUE(slow({kAmdVendor, kAmdvlk, true, 32, false, 72})) << "RDNA 2";
  EXPECT_TRUE(slow({kAmdVendor, VK_DRIVER_ID_AMD_PROPRIETARY, true, 64, false, 60})) << "GCN";
  EXPECT_FALSE(slow({kAmdVendor, kAmdvlk, true, 32, true, 96})) << "RDNA 3";
  EXPECT_FALSE(slow({kAmdVendor, kRadv, true, 32, true, 96})) << "RDNA 3";
}

TEST_F(Vendors, ASmallGpuGetsShortSubmissionsAndALargeOneFew) {
  const auto operations_in_each = [&](const Identity& identity) {
    return 0x1p37 / static_cast<double>(submissions_on(identity));
  };
  EXPECT_LE(operations_in_each({kAmdVendor, kRadv, false, 64, false, 3}), 1.5e9) << "Vega 3";
  EXPECT_LE(operations_in_each({kAmdVendor, kRadv, false, 32, false, 2}), 4e9) << "Radeon 610M";
  EXPECT_LE(operations_in_each({kIntelVendor, kAnv, false, 8}), 4e9) << "uncounted";
  EXPECT_EQ(submissions_on({kAmdVendor, kRadv, true, 32, true, 96}), 1U) << "RX 7900 XTX";
}

}  // namespace
}  // namespace tenon::vulkan
