#include "driver/queue.hpp"

#include <cstring>
#include <utility>

#include "driver/kernel.hpp"
#include "driver/scene.hpp"
#include "plan/cost.hpp"

namespace tenon::vulkan {
namespace {

constexpr uint64_t kStageBytes = uint64_t{8} << 20;
constexpr uint64_t kSmallStageBytes = uint64_t{256} << 10;
/// The device starts on these while the host records the next.
constexpr int kCommandsInABatch = 64;
/// So many command buffers outlast a burst of work, for the next one to use.
constexpr size_t kMostSpareBatches = 256;

/// A place on the timeline, which may note when the device reached it.
class TimelineEvent : public Event {
 public:
  explicit TimelineEvent(Context& context) : context_(context), query_(context) {}

  /// Has `commands` note the time at which all earlier work is done.
  void stamp(Commands& commands) {
    const DeviceApi& vk = context_.vk;
    auto pool = blank<VkQueryPoolCreateInfo>(VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO);
    pool.queryType = VK_QUERY_TYPE_TIMESTAMP;
    pool.queryCount = 1;
    context_.check(query_.create(vk.vkCreateQueryPool, pool), "creating a timestamp");
    vk.vkCmdResetQueryPool(commands.buffer(), query_.get(), 0, 1);
    vk.vkCmdWriteTimestamp(commands.buffer(), VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, query_.get(),
                           0);
  }

  void wait() override { context_.wait(submission); }

  double seconds_since(Event& start) override {
    const Hardware& hardware = context_.hardware;
    const uint64_t earlier = static_cast<TimelineEvent&>(start).ticks();
    // The counter may have fewer than 64 bits, and wrap.
    const uint32_t unused = 64 - hardware.timestamp_bits;
    const int64_t passed = static_cast<int64_t>((ticks() - earlier) << unused) >> unused;
    return static_cast<double>(passed) * hardware.properties.limits.timestampPeriod * 1e-9;
  }

  uint64_t submission = 0;

 private:
  uint64_t ticks() {
    require(query_.get() != VK_NULL_HANDLE,
            "only events of the timestamp extension note their time");
    wait();
    uint64_t value = 0;
    context_.check(context_.vk.vkGetQueryPoolResults(
                       context_.device, query_.get(), 0, 1, sizeof(value), &value, sizeof(value),
                       VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT),
                   "reading a timestamp");
    return value;
  }

  Context& context_;
  Owned<VkQueryPool, &DeviceApi::vkDestroyQueryPool> query_;
};

}  // namespace

BatchQueue::~BatchQueue() {
  const auto ignore = [](const char*) {};
  if (guard([&] { finish(); }, ignore) == TENON_OK) {
    return;
  }
  if (open_) {
    guard([&] { context_.lose("memory was too short to submit the work of a released queue"); },
          ignore);
  }
  context_.drain();
}

Commands& BatchQueue::room_for(double work) {
  context_.require_alive();
  if (open_ && (open_->ended() || open_->count >= kCommandsInABatch ||
                open_->work + work > context_.hardware.submission.work)) {
    flush();
  }
  if (!open_) {
    drop_spare_batches();
    std::unique_ptr<Commands> next;
    if (!submitted_.empty() && context_.reached(submitted_.front().first)) {
      next = std::move(submitted_.front().second);
      submitted_.pop_front();
      context_.collect();
    } else {
      next = std::make_unique<Commands>(gpu_, Commands::Use::Once);
    }
    next->begin();
    open_ = std::move(next);
  }
  open_->work += work;
  return *open_;
}

void BatchQueue::flush(VkCommandBuffer more) {
  context_.require_alive();
  std::array<VkCommandBuffer, 2> buffers{};
  size_t count = 0;
  Batches sent;  // made first, so that nothing fails once the batch is under way
  if (open_) {
    sent.emplace_back();
    buffers.at(count++) = open_->end();
  }
  if (more != VK_NULL_HANDLE) {
    buffers.at(count++) = more;
  }
  if (count > 0) {
    last_ = context_.submit(std::span(buffers).first(count), kept_);
  }
  if (open_) {
    sent.front() = {last_, std::move(open_)};
    submitted_.splice(submitted_.end(), sent);
  }
}

void BatchQueue::drop_spare_batches() {
  if (submitted_.size() > kMostSpareBatches && context_.reached(submitted_.back().first)) {
    submitted_.resize(kMostSpareBatches);
  }
}

/// A queue that moves little keeps little.
const Memory& BatchQueue::memory_of(Stage& stage, Purpose purpose, uint64_t bytes) {
  if (!stage.memory || stage.memory->size < bytes) {
    stage.memory =
        gpu_.allocate(purpose, bytes > kSmallStageBytes ? kStageBytes : kSmallStageBytes);
  }
  return *stage.memory;
}

void BatchQueue::write_staged(const Region& target, std::span<const std::byte> source) {
  for (uint64_t done = 0; done < source.size();) {
    const uint64_t bytes = std::min(source.size() - done, kStageBytes);
    if (uploaded_ > 0 && uploaded_ + bytes > uploads_.at(upload_).memory->size) {
      flush();
      uploads_.at(upload_).submission = last_;
      const size_t next = (upload_ + 1) % uploads_.size();
      context_.wait(uploads_.at(next).submission);
      upload_ = next;
      uploaded_ = 0;
    }
    const Memory& stage = memory_of(uploads_.at(upload_), Purpose::Upload, bytes);
    std::memcpy(stage.mapped() + uploaded_, &source[done], bytes);
    room_for(kWorkOfAByte * static_cast<double>(bytes))
        .copy(Memory::of(target), target.offset + done, stage, uploaded_, bytes);
    keep(target.buffer);
    uploaded_ += round_up(static_cast<int64_t>(bytes), 16);
    done += bytes;
  }
}

void BatchQueue::write(const Region& target, std::span<const std::byte> source) {
  std::byte* mapped = Memory::of(target).mapped();
  if (mapped != nullptr && source.size() > kSmallStageBytes) {
    finish();
  }
  if (mapped != nullptr && idle()) {
    std::memcpy(mapped + target.offset, source.data(), source.size());
  } else {
    write_staged(target, source);
  }
}

/// The device fills one stage while the host empties the other.
void BatchQueue::read_staged(std::span<std::byte> target, const Region& source) {
  const uint64_t pieces = divide_up(std::ssize(target), kStageBytes);
  const auto bytes_of = [&](uint64_t piece) {
    return std::min(target.size() - piece * kStageBytes, kStageBytes);
  };
  for (uint64_t piece = 0; piece <= pieces; ++piece) {
    if (piece < pieces) {
      Stage& stage = downloads_.at(piece % 2);
      const Memory& memory = memory_of(stage, Purpose::Download, bytes_of(piece));
      room_for(0).copy(memory, 0, Memory::of(source), source.offset + piece * kStageBytes,
                       bytes_of(piece));
      keep(source.buffer);
      keep(stage.memory);  // a read that fails leaves the copy behind
      flush();
      stage.submission = last_;
    }
    if (piece > 0) {
      const Stage& stage = downloads_.at((piece - 1) % 2);
      context_.wait(stage.submission);
      std::memcpy(&target[(piece - 1) * kStageBytes], stage.memory->mapped(), bytes_of(piece - 1));
    }
  }
}

void BatchQueue::read(std::span<std::byte> target, const Region& source) {
  if (const Memory& memory = Memory::of(source); memory.cached()) {
    finish();
    std::memcpy(target.data(), memory.mapped() + source.offset, target.size());
  } else {
    read_staged(target, source);
  }
}

/// The bytes that one submission may copy, in whole stages.
uint64_t BatchQueue::longest_transfer() const {
  const double stages = context_.hardware.submission.work / (2 * kWorkOfAByte * kStageBytes);
  return static_cast<uint64_t>(std::max(stages, 1.0)) * kStageBytes;
}

void BatchQueue::copy(const Region& target, const Region& source, uint64_t bytes) {
  for (uint64_t done = 0; done < bytes; done += longest_transfer()) {
    const uint64_t piece = std::min(bytes - done, longest_transfer());
    room_for(2 * kWorkOfAByte * static_cast<double>(piece))
        .copy(Memory::of(target), target.offset + done, Memory::of(source), source.offset + done,
              piece);
    keep(target.buffer);
    keep(source.buffer);
  }
}

/// Vulkan fills whole words. The bytes at each end are written.
void BatchQueue::fill(const Region& target, uint8_t value, uint64_t bytes) {
  const uint64_t head = std::min(-target.offset % 4, bytes);
  const uint64_t body = (bytes - head) / 4 * 4;
  std::array<std::byte, 3> ends{};
  ends.fill(std::byte{value});
  write_staged(target, std::span(ends).first(head));
  write_staged({target.buffer, target.offset + head + body},
               std::span(ends).first(bytes - head - body));
  for (uint64_t done = 0; done < body; done += longest_transfer()) {
    const uint64_t piece = std::min(body - done, longest_transfer());
    room_for(kWorkOfAByte * static_cast<double>(piece))
        .fill(Memory::of(target), target.offset + head + done, value, piece);
    keep(target.buffer);
  }
}

void BatchQueue::launch(const std::shared_ptr<Binding>& binding, SymbolValues symbols) {
  context_.require_alive();
  const auto& bound = static_cast<const BoundKernel&>(*binding);
  const uint64_t before = dispatches;
  try {
    bound.record(*this, symbols);
  } catch (const std::exception& cause) {
    if (dispatches != before) {
      keep(binding);
      if (bound.has_persistent_memory()) {
        fail_midway(cause);
      }
    }
    throw;
  }
  // A batch that is submitted midway is covered: the last one ends after it.
  if (dispatches != before) {
    keep(binding);
  }
}

std::shared_ptr<Event> BatchQueue::record(bool timed) {
  auto event = std::make_shared<TimelineEvent>(context_);
  if (timed) {
    event->stamp(room_for(0));
    keep(event);
  }
  flush();
  event->submission = last_;
  return event;
}

/// The event's work has been submitted, and so it precedes all that this queue submits from now on.
void BatchQueue::wait(const std::shared_ptr<Event>& event) {
  context_.require_alive();
  last_ = std::max(last_, static_cast<const TimelineEvent&>(*event).submission);
}

void BatchQueue::replay(const std::shared_ptr<Replay>& recorded) {
  context_.require_alive();
  const auto& recording = static_cast<const Recording&>(*recorded);
  for (const Commands& part : recording.parts()) {
    try {
      if (open_ && open_->work + part.work > context_.hardware.submission.work) {
        flush();
      }
      keep(recorded);
      flush(part.buffer());
    } catch (const std::exception& cause) {
      if (&part != &recording.parts().front() && recording.has_persistent_memory()) {
        fail_midway(cause);
      }
      throw;
    }
  }
}

std::shared_ptr<Scene> BatchQueue::build_scene(const Region& triangles, uint64_t count) {
  auto scene = std::make_shared<TriangleScene>(gpu_, triangles, count);
  scene->build(room_for(context_.hardware.submission.work));  // it cannot be cut, so it goes alone
  keep(scene);
  keep(triangles.buffer);
  finish();
  scene->drop_build_memory();
  return scene;
}

}  // namespace tenon::vulkan
