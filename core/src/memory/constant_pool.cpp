#include "memory/constant_pool.hpp"

namespace tenon::core {

Buffer ConstantPool::find(const ConstantKey& key) const {
  const auto found = buffers_.find(key);
  return found != buffers_.end() ? found->second.lock() : nullptr;
}

bool ConstantPool::holds(size_t device, const Identity& source) const {
  for (auto each = buffers_.lower_bound({device, source});
       each != buffers_.end() && each->first.device == device && each->first.source == source;
       ++each) {
    if (!each->second.expired()) {
      return true;
    }
  }
  return false;
}

void ConstantPool::forget_freed() {
  std::erase_if(buffers_, [](const auto& each) { return each.second.expired(); });
}

}  // namespace tenon::core
