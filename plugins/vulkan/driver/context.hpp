// An open device: its one hardware queue, the timeline that counts its submissions, and its loss.
#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "driver/hardware.hpp"

namespace tenon::vulkan {

/// What submitted work needs until it is done.
using Kept = std::vector<std::shared_ptr<const void>>;

/// Thread-safe. All of Tenon's queues submit to the one hardware queue, and each command buffer
/// starts with a barrier. So work sees all that was submitted before it, and a number on the
/// timeline stands for a submission and all earlier ones.
class Context {
 public:
  Context(const Api& api, const Hardware& opened);
  ~Context() {
    vk.vkDestroySemaphore(device, timeline_, nullptr);
    vk.vkDestroyDevice(device, nullptr);
  }

  /// Throws unless the call succeeded. A lost device stays lost, and a lack of memory passes. Any
  /// other failure has the status `otherwise`.
  void check(VkResult result, std::string_view doing, TenonStatus otherwise = TENON_INTERNAL);

  void require_alive() const {
    if (lost_) {
      fail(TENON_DEVICE_FAILED, loss_);
    }
  }

  /// Makes every later call fail for this reason.
  void lose(const std::string& reason);

  /// Empties `kept`. After TENON_OUT_OF_MEMORY nothing has changed, and the caller may try again.
  uint64_t submit(std::span<const VkCommandBuffer> buffers, Kept& kept);
  bool reached(uint64_t submission);
  void wait(uint64_t submission);
  /// Lets go of what finished work has kept.
  void collect();
  /// Waits for all submissions, and lets go of everything, even on a lost device.
  void drain() noexcept;

  const Hardware& hardware;
  VkDevice device = VK_NULL_HANDLE;
  DeviceApi vk;

 private:
  using Submissions = std::list<std::pair<uint64_t, Kept>>;

  VkQueue queue_ = VK_NULL_HANDLE;
  VkSemaphore timeline_ = VK_NULL_HANDLE;
  std::atomic<bool> lost_ = false;
  std::atomic<uint64_t> reached_ = 0;
  std::once_flag losing_;
  std::string loss_;
  std::mutex mutex_;  // of the queue and what follows
  uint64_t submitted_ = 0;
  Submissions under_way_;
  Submissions spare_;  // emptied, and used again so that a replay allocates nothing
};

/// A handle that `Destroy`, a member of DeviceApi, releases.
template <class Handle, auto Destroy>
class Owned : NotCopyable {
 public:
  explicit Owned(const Context& context) : context_(context) {}
  ~Owned() {
    if (handle_ != VK_NULL_HANDLE) {
      (context_.vk.*Destroy)(context_.device, handle_, nullptr);
    }
  }

  const Handle& get() const { return handle_; }

  /// Calls a function of the shape of vkCreateBuffer. One that fails may leave anything in its
  /// output, so only a success is taken over.
  template <class Create, class Description>
  VkResult create(Create function, const Description& description) {
    Handle made = VK_NULL_HANDLE;
    const VkResult result = function(context_.device, &description, nullptr, &made);
    if (result == VK_SUCCESS) {
      handle_ = made;
    }
    return result;
  }

 private:
  const Context& context_;
  Handle handle_ = VK_NULL_HANDLE;
};

}  // namespace tenon::vulkan
