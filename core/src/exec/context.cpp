#include "exec/context.hpp"

#include <algorithm>

#include "graph/symbols.hpp"
#include "support/error.hpp"

namespace tenon::core {

Context::Context(std::shared_ptr<const Runtime> runtime, const Offer& chosen,
                 std::optional<void*> stream)
    : runtime_(std::move(runtime)), offers_{&chosen} {
  Device& first = devices_.try_emplace(0, runtime_, chosen, stream).first->second;
  first.make_room = [this] { return release_idle_memory(); };
}

void Context::report(const char* stage, uint64_t done, uint64_t total) const {
  if (watcher != nullptr && watcher(watcher_user, stage, done, total) == 0) {
    fail(TENON_CANCELLED, "cancelled while ", stage);
  }
}

const Device& Context::device(size_t number) {
  return devices_.try_emplace(number, runtime_, *offers_[number]).first->second;
}

bool Context::needs_fixed_sizes() {
  const auto copies = [&](Dim length, std::vector<sdk::Symbol> symbols) {
    const sdk::Value row = sdk::Value::dense(TENON_TYPE_F32, {length});
    const sdk::Node copy{TENON_OP_MAP, {0}, {1}, {}, sdk::Expression::identity(TENON_TYPE_F32)};
    return device()
        .propose({.symbols = std::move(symbols), .values = {row, row}, .nodes = {copy}})
        .accepted();
  };
  if (!needs_fixed_sizes_) {
    needs_fixed_sizes_ = !copies({1, 0}, {{1, 16}}) && copies(16, {});
  }
  return *needs_fixed_sizes_;
}

size_t Context::number_of(const Offer& offer) {
  const size_t number = std::ranges::find(offers_, &offer) - offers_.begin();
  if (number == offers_.size()) {
    offers_.push_back(&offer);
  }
  return number;
}

std::vector<size_t> Context::other_devices() {
  std::vector<size_t> numbers;
  for (const Offer* offer : runtime_->offers()) {
    if (offer != &chosen() && offer->entry.info->device_class != TENON_CLASS_SOFTWARE) {
      numbers.push_back(number_of(*offer));
    }
  }
  return numbers;
}

std::optional<size_t> Context::processor() {
  const Offer* offer = runtime_->processor();
  return offer != nullptr ? std::optional(number_of(*offer)) : std::nullopt;
}

Tuner& Context::tuner(size_t number) {
  const auto judge = [this] {
    const std::optional<size_t> cpu = processor();
    return cpu ? &device(*cpu) : nullptr;
  };
  return tuners_.try_emplace(number, device(number), judge).first->second;
}

void Context::flush_streams() {
  for (Backlog* stream : streams) {
    stream->flush();
  }
}

void Context::flush_before_writing(const BufferFilter& is_written) {
  for (Backlog* stream : streams) {
    stream->flush_before_writing(is_written);
  }
}

bool Context::release_idle_memory() {
  bool released = false;
  for (Backlog* stream : streams) {
    released |= stream->release_idle_memory();
  }
  if (released) {
    device().finish();  // work in flight holds its buffers
  }
  return released;
}

void Context::start_timer() {
  flush_streams();
  started_ = device().timestamp();
  if (!started_) {
    device().finish();
  }
  started_on_host_ = std::chrono::steady_clock::now();
}

double Context::stop_timer() {
  if (!started_on_host_) {
    fail(TENON_INVALID_ARGUMENT, "the timer was not started");
  }
  flush_streams();
  if (started_) {
    return device().seconds_between(started_, device().timestamp());
  }
  device().finish();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - *started_on_host_)
      .count();
}

void Tensor::require_on_device() const {
  if (device != 0) {
    fail(TENON_INVALID_ARGUMENT, "the state ", describe(), " is on ", context->device(device).id(),
         " for want of memory, and can only be read and written");
  }
}

uint64_t Tensor::bytes() const {
  int64_t total = sdk::type_bytes(type);
  for (const int64_t size : shape) {
    total = checked_product(total, size);
  }
  return total;
}

bool Tensor::overlaps(const Tensor& other) const {
  return region.buffer == other.region.buffer && bytes() > 0 && other.bytes() > 0 &&
         region.offset < other.region.offset + other.bytes() &&
         other.region.offset < region.offset + bytes();
}

std::string Tensor::describe() const {
  return text(sdk::type_name(type), Symbols().describe(Dims(shape.begin(), shape.end())));
}

}  // namespace tenon::core
