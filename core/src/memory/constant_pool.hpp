// The constants that a context's executables hold, so that each is uploaded once.
#pragma once

#include <map>

#include "graph/identity.hpp"
#include "loader/device.hpp"

namespace tenon::core {

/// All that decides the bytes of a constant's buffer, and where it is.
struct ConstantKey {
  size_t device = 0;
  Identity source{};
  std::string packing{};  // empty if the bytes are as the host has them

  auto operator<=>(const ConstantKey&) const = default;
};

/// It owns no buffer: each is freed with the last executable that uses it.
class ConstantPool {
 public:
  /// Null if no executable holds it.
  Buffer find(const ConstantKey& key) const;
  /// Whether an executable holds the constant on that device, in any layout.
  bool holds(size_t device, const Identity& source) const;
  /// The buffer has been written whole.
  void add(const ConstantKey& key, const Buffer& buffer) { buffers_[key] = buffer; }
  void forget_freed();

 private:
  std::map<ConstantKey, std::weak_ptr<TenonBuffer>> buffers_;
};

}  // namespace tenon::core
