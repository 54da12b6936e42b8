#include "buffer.hpp"

#include <sys/mman.h>

#include <cstdlib>

namespace tenon::cpu {
namespace {

constexpr size_t kAlignment = 256;
constexpr size_t kHugePage = size_t{2} << 20;

[[noreturn]] void out_of_memory(uint64_t bytes) {
  sdk::fail(TENON_OUT_OF_MEMORY, "the host has no memory for a buffer of ", bytes, " bytes");
}

}  // namespace

Buffer::Buffer(uint64_t bytes) {
  if (bytes < kHugePage) {
    data_ = static_cast<std::byte*>(
        std::aligned_alloc(kAlignment, (bytes / kAlignment + 1) * kAlignment));
    if (data_ == nullptr) {
      out_of_memory(bytes);
    }
    return;
  }
  mapping_bytes_ = bytes + kHugePage;
  mapping_ =
      mmap(nullptr, mapping_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping_ == MAP_FAILED) {
    out_of_memory(bytes);
  }
  void* start = mapping_;
  size_t space = mapping_bytes_;
  data_ = static_cast<std::byte*>(std::align(kHugePage, bytes, start, space));
  // Weights stream through once a token, and with small pages each 4 KiB would miss the TLB.
  madvise(data_, bytes, MADV_HUGEPAGE);
}

Buffer::~Buffer() {
  if (mapping_ != nullptr) {
    munmap(mapping_, mapping_bytes_);
  } else if (owned_) {
    std::free(data_);
  }
}

}  // namespace tenon::cpu
