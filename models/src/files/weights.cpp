#include "files/weights.hpp"

#include "error.hpp"

namespace tenon::models {

std::string describe(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) {
    sizes += text(sizes.empty() ? "" : ", ", size);
  }
  return "[" + sizes + "]";
}

uint64_t stored_bytes(const Shape& shape, int64_t block, int64_t block_bytes,
                      const std::string& file, std::string_view name) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(count, size, &count) || count > int64_t{1} << 50) {
      refuse(file, "the tensor ", name, " has an impossible shape");
    }
  }
  if (block > 1 && (shape.empty() || shape.back() % block != 0)) {
    refuse(file, "the rows of the tensor ", name, " are not whole blocks of ", block);
  }
  return count / block * block_bytes;
}

}  // namespace tenon::models
