#include "driver/context.hpp"

#include <chrono>
#include <thread>

namespace tenon::vulkan {
namespace {

/// A thread that sleeps in the driver wakes late by a good part of a decoding step.
constexpr std::chrono::milliseconds kPolling{10};
/// Even a wait may lack memory, and then says nothing of the work. It is tried again for a second.
constexpr int kMostDrains = 100;
constexpr std::chrono::milliseconds kBetweenDrains{10};
constexpr size_t kMostSpareSubmissions = 64;

}  // namespace

Context::Context(const Api& api, const Hardware& opened) : hardware(opened) {
  if (const VkResult result = hardware.open(&device); result != VK_SUCCESS) {
    fail(is_out_of_memory(result) ? TENON_OUT_OF_MEMORY : TENON_UNAVAILABLE, "opening ",
         hardware.properties.deviceName, ": ", result_name(result));
  }
  vk = DeviceApi(api, device);
  vk.vkGetDeviceQueue(device, hardware.queue_family, 0, &queue_);
  auto type = blank<VkSemaphoreTypeCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
  type.semaphoreType = VK_SEMAPHORE_TYPE_TIMELINE;
  auto description = blank<VkSemaphoreCreateInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO);
  chain(description, type);
  const VkResult result = vk.vkCreateSemaphore(device, &description, nullptr, &timeline_);
  if (result != VK_SUCCESS) {
    vk.vkDestroyDevice(device, nullptr);
    check(result, "creating a semaphore");
  }
}

void Context::check(VkResult result, std::string_view doing, TenonStatus otherwise) {
  if (result == VK_SUCCESS) {
    return;
  }
  const std::string message = text(doing, ": ", result_name(result));
  if (result == VK_ERROR_DEVICE_LOST) {
    lose(message);
    require_alive();
  }
  fail(is_out_of_memory(result) ? TenonStatus{TENON_OUT_OF_MEMORY} : otherwise, message);
}

void Context::lose(const std::string& reason) {
  std::call_once(losing_, [&] {
    loss_ = reason;
    lost_ = true;
  });
}

uint64_t Context::submit(std::span<const VkCommandBuffer> buffers, Kept& kept) {
  const std::scoped_lock lock(mutex_);
  require_alive();
  const uint64_t number = submitted_ + 1;
  auto values =
      blank<VkTimelineSemaphoreSubmitInfo>(VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
  values.signalSemaphoreValueCount = 1;
  values.pSignalSemaphoreValues = &number;
  auto submission = blank<VkSubmitInfo>(VK_STRUCTURE_TYPE_SUBMIT_INFO);
  chain(submission, values);
  submission.commandBufferCount = buffers.size();
  submission.pCommandBuffers = buffers.data();
  submission.signalSemaphoreCount = 1;
  submission.pSignalSemaphores = &timeline_;
  if (spare_.empty()) {
    spare_.emplace_back();
  }
  if (const VkResult result = vk.vkQueueSubmit(queue_, 1, &submission, VK_NULL_HANDLE);
      result != VK_SUCCESS) {
    if (!is_out_of_memory(result)) {
      lose(text("submitting work: ", result_name(result)));
    }
    check(result, "submitting work", TENON_DEVICE_FAILED);
  }
  under_way_.splice(under_way_.end(), spare_, spare_.begin());
  under_way_.back().first = number;
  under_way_.back().second.swap(kept);
  return submitted_ = number;
}

bool Context::reached(uint64_t submission) {
  if (reached_ < submission) {
    uint64_t now = 0;
    check(vk.vkGetSemaphoreCounterValue(device, timeline_, &now), "running submitted work");
    // Some drivers release all waiters of a lost device by signalling the greatest value.
    check(now == UINT64_MAX ? VK_ERROR_DEVICE_LOST : VK_SUCCESS, "running submitted work");
    uint64_t known = reached_;
    while (known < now && !reached_.compare_exchange_weak(known, now)) {
    }
  }
  return reached_ >= submission;
}

void Context::wait(uint64_t submission) {
  require_alive();
  if (hardware.target.device.device_class == TENON_CLASS_DISCRETE) {
    const auto until = std::chrono::steady_clock::now() + kPolling;
    while (!reached(submission) && std::chrono::steady_clock::now() < until) {
      std::this_thread::yield();
    }
  }
  while (!reached(submission)) {
    auto wanted = blank<VkSemaphoreWaitInfo>(VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO);
    wanted.semaphoreCount = 1;
    wanted.pSemaphores = &timeline_;
    wanted.pValues = &submission;
    const VkResult result = vk.vkWaitSemaphores(device, &wanted, UINT64_MAX);
    check(result == VK_TIMEOUT ? VK_SUCCESS : result, "waiting for submitted work");
  }
  require_alive();
  collect();
}

void Context::collect() {
  std::unique_lock lock(mutex_);
  while (!under_way_.empty() && reached(under_way_.front().first)) {
    Submissions done;
    done.splice(done.end(), under_way_, under_way_.begin());
    lock.unlock();  // freeing memory is slow
    done.front().second.clear();
    lock.lock();
    if (spare_.size() < kMostSpareSubmissions) {
      spare_.splice(spare_.end(), done);
    }
  }
}

void Context::drain() noexcept {
  const std::scoped_lock lock(mutex_);
  for (int turn = 0; turn < kMostDrains && is_out_of_memory(vk.vkDeviceWaitIdle(device)); ++turn) {
    std::this_thread::sleep_for(kBetweenDrains);
  }
  under_way_.clear();
}

}  // namespace tenon::vulkan
