// Memory that a process shares with the children that it forks later. It starts as zeros.
#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <new>
#include <span>

namespace tenon::conformance {

template <class Element>
class SharedArray {
 public:
  explicit SharedArray(size_t count) : bytes_(std::max<size_t>(count, 1) * sizeof(Element)) {
    void* memory = mmap(nullptr, bytes_, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
      throw std::bad_alloc();
    }
    elements = {static_cast<Element*>(memory), count};
  }
  SharedArray(const SharedArray&) = delete;
  SharedArray& operator=(const SharedArray&) = delete;
  ~SharedArray() { munmap(elements.data(), bytes_); }

  std::span<Element> elements;

 private:
  size_t bytes_;
};

}  // namespace tenon::conformance
