#include "quantized/packed_codes.hpp"

#include <cstring>

namespace tenon::models {
namespace {

constexpr int kWordBits = 32;
constexpr int kWordBytes = 4;
constexpr int kInterleavedCodes = 8;

int64_t interleaved_place(int64_t code) {
  const int64_t within = code % kInterleavedCodes;
  return code - within + within / 2 + within % 2 * 4;
}

void expand(const uint8_t* packed, int bits, int64_t count, uint8_t flip, uint8_t* codes) {
  if (bits == 8) {
    for (int64_t i = 0; i < count; ++i) {
      codes[i] = packed[i] ^ flip;
    }
    return;
  }
  const int64_t pairs = bits == 4 ? count / 2 : 0;
  for (int64_t i = 0; i < pairs; ++i) {
    codes[2 * i] = packed[i] & 15;
    codes[2 * i + 1] = packed[i] >> 4;
  }
  for (int64_t i = 2 * pairs; i < count; ++i) {
    const int64_t first = i * bits;
    const int window = packed[first / 8] | packed[(first + bits - 1) / 8] << 8;
    codes[i] = window >> first % 8 & ((1 << bits) - 1);
  }
}

}  // namespace

Shape PackedCodes::shape_of(const Packing& packing, int64_t rows, int64_t columns) {
  int64_t& packed = packing.spans_rows ? rows : columns;
  packed = (packed * packing.bits + kWordBits - 1) / kWordBits;
  return packing.transposed ? Shape{columns, rows} : Shape{rows, columns};
}

PackedCodes::PackedCodes(Weight tensor, const Packing& packing, int64_t columns)
    : tensor_(std::move(tensor)),
      packing_(packing),
      columns_(columns),
      has_words_(tensor_.type_name == "I32"),
      flip_(tensor_.type_name == "I8" ? 0x80 : 0) {
  pitch_ = has_words_ ? tensor_.shape[1] * kWordBytes : columns * packing.bits / 8;
}

/// A line is the row or the column whose codes the word holds.
uint32_t PackedCodes::word(int64_t number, int64_t line) const {
  const bool along_last_axis = packing_.spans_rows == packing_.transposed;
  const int64_t offset =
      along_last_axis ? line * pitch_ + number * kWordBytes : number * pitch_ + line * kWordBytes;
  uint32_t stored = 0;
  std::memcpy(&stored, &tensor_.bytes[offset], sizeof stored);
  return stored;
}

int PackedCodes::at(int64_t row, int64_t column) const {
  if (!has_words_) {
    return static_cast<uint8_t>(tensor_.bytes[row * pitch_ + column]) ^ flip_;
  }
  const int64_t code = packing_.spans_rows ? row : column;
  const int64_t line = packing_.spans_rows ? column : row;
  const int64_t first = (packing_.interleaved ? interleaved_place(code) : code) * bits();
  const auto shift = static_cast<int>(first % kWordBits);
  const uint32_t mask = (1U << bits()) - 1;
  uint64_t window = word(first / kWordBits, line);
  if (shift + bits() > kWordBits) {
    window |= uint64_t{word(first / kWordBits + 1, line)} << kWordBits;
  }
  if (packing_.less_one) {
    // GPTQModel subtracts from all codes of a word at once, unless they straddle words. A zero
    // point of 0 then borrows from the next one, which this carry undoes.
    window = kWordBits % bits() == 0 ? window + UINT32_MAX / mask : window + (1ULL << shift);
  }
  return static_cast<int>(window >> shift & mask);
}

std::vector<uint32_t> PackedCodes::word_columns(int64_t first, int64_t count) const {
  const int64_t length = tensor_.shape[0];
  // Runs that lie a power of two apart would evict each other from the cache, so a tile of rows is
  // written to one run at a time.
  constexpr int64_t kTile = 8;
  std::vector<uint32_t> words(count * length);
  for (int64_t start = 0; start < length; start += kTile) {
    for (int64_t run = 0; run < count; ++run) {
      const char* source = &tensor_.bytes[(first + run) * kWordBytes];
      for (int64_t i = start; i < std::min(start + kTile, length); ++i) {
        std::memcpy(&words[run * length + i], source + i * pitch_, kWordBytes);
      }
    }
  }
  return words;
}

void PackedCodes::unpack(int64_t first, int64_t count, uint8_t* codes) const {
  const int64_t columns = columns_;
  if (packing_.interleaved) {
    const std::vector<uint32_t> words = word_columns(
        first / kInterleavedCodes, (count + kInterleavedCodes - 1) / kInterleavedCodes);
    for (int64_t row = 0; row < count; ++row) {
      const uint32_t* own = &words[row / kInterleavedCodes * columns];
      const auto shift = static_cast<int>(interleaved_place(row % kInterleavedCodes) * 4);
      for (int64_t i = 0; i < columns; ++i) {
        codes[row * columns + i] = own[i] >> shift & 15;
      }
    }
    return;
  }
  const auto words = packing_.transposed ? word_columns(first, count) : std::vector<uint32_t>();
  for (int64_t row = 0; row < count; ++row) {
    const void* own = packing_.transposed
                          ? static_cast<const void*>(&words[row * tensor_.shape[0]])
                          : static_cast<const void*>(&tensor_.bytes[(first + row) * pitch_]);
    expand(static_cast<const uint8_t*>(own), bits(), columns, flip_, codes + row * columns);
  }
}

}  // namespace tenon::models
