// A queue gathers commands, and submits them in batches that are short enough for a watchdog.
#pragma once

#include <list>

#include "driver/commands.hpp"
#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::vulkan {

class BatchQueue final : public SplittingQueue, public Recorder {
 public:
  explicit BatchQueue(Gpu& gpu) : gpu_(gpu), context_(gpu.context) {}
  ~BatchQueue() override;

  void write(const Region& target, std::span<const std::byte> source) override;
  void read(std::span<std::byte> target, const Region& source) override;
  void copy(const Region& target, const Region& source, uint64_t bytes) override;
  void fill(const Region& target, uint8_t value, uint64_t bytes) override;
  void launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) override;
  std::shared_ptr<Event> record(bool timed) override;
  void wait(const std::shared_ptr<Event>& event) override;

  void finish() override {
    flush();
    context_.wait(last_);
    drop_spare_batches();
  }

  void replay(const std::shared_ptr<Replay>& recorded) override;
  std::shared_ptr<Scene> build_scene(const Region& triangles, uint64_t count) override;
  /// No Vulkan command is sure to fail without harm to the machine, so this stands in for the
  /// driver.
  void submit_fault() override {
    flush();
    context_.lose("a test injected a fault, and the device counts as lost");
  }

  Commands& room_for(double work) override;
  /// Keeps an object until the commands that have been recorded are done.
  void keep(std::shared_ptr<const void> object) { kept_.push_back(std::move(object)); }

 private:
  /// Host memory that transfers pass through, and the last submission that uses it.
  struct Stage {
    std::shared_ptr<Memory> memory;
    uint64_t submission = 0;
  };

  using Batches = std::list<std::pair<uint64_t, std::unique_ptr<Commands>>>;

  /// Submits the open batch, and `more` after it. If memory is short, the batch waits for the next
  /// call.
  void flush(VkCommandBuffer more = VK_NULL_HANDLE);
  void drop_spare_batches();
  /// For a kernel that only partly reached the queue, and so spoils its persistent memory.
  void fail_midway(const std::exception& cause) {
    context_.lose(text("only a part of a kernel was queued: ", cause.what()));
    context_.require_alive();
  }
  bool idle() {
    context_.require_alive();
    return !open_ && context_.reached(last_);
  }
  uint64_t longest_transfer() const;
  const Memory& memory_of(Stage& stage, Purpose purpose, uint64_t bytes);
  void write_staged(const Region& target, std::span<const std::byte> source);
  void read_staged(std::span<std::byte> target, const Region& source);

  Gpu& gpu_;
  Context& context_;
  std::unique_ptr<Commands> open_;
  Kept kept_;
  Batches submitted_;
  uint64_t last_ = 0;  // the submission that all of the queue's work precedes
  std::array<Stage, 3> uploads_;
  size_t upload_ = 0;
  uint64_t uploaded_ = 0;  // bytes of that stage
  std::array<Stage, 2> downloads_;
};

}  // namespace tenon::vulkan
