#include "files/weights.hpp"

#include "error.hpp"
#include "quantized/matrix.hpp"

namespace tenon::models {

std::string Weight::key() const {
  if (!parts) {
    return quantized ? quantized->key : mapping != nullptr ? mapping->key_of(in_file()) : "";
  }
  std::string joined = "tenon:rows of";
  for (const Weight& part : *parts) {
    const std::string own = part.key();
    if (own.empty()) {
      return "";
    }
    joined += " (" + own + ")";
  }
  return joined;
}

uint64_t Weight::file_bytes() const {
  if (!parts) {
    return quantized ? quantized->file_bytes : in_file().size();
  }
  uint64_t total = 0;
  for (const Weight& part : *parts) {
    total += part.file_bytes();
  }
  return total;
}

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
