// A matrix of small unsigned integers, in one of the layouts that checkpoints pack them in.
#pragma once

#include "files/weights.hpp"

namespace tenon::models {

/// Codes follow each other from the lowest bit of a word up, and one may straddle two words.
struct Packing {
  int bits = 8;
  /// The codes of a word belong to neighbouring rows, and not to neighbouring columns.
  bool spans_rows = false;
  /// The tensor's first axis counts the matrix's columns.
  bool transposed = false;
  /// AWQ: a word holds its four even codes, and then its four odd ones.
  bool interleaved = false;
  /// GPTQ's first format stores each zero point less 1.
  bool less_one = false;
};

class PackedCodes {
 public:
  /// The shape of the I32 tensor that holds such a matrix.
  static Shape shape_of(const Packing& packing, int64_t rows, int64_t columns);

  /// `tensor` is I32 of that shape, or rows of bytes. An I8 tensor is read as its values plus 128.
  PackedCodes(Weight tensor, const Packing& packing, int64_t columns);
  PackedCodes() = default;

  const Weight& tensor() const { return tensor_; }
  int bits() const { return packing_.bits; }
  bool has_signed_bytes() const { return flip_ != 0; }

  /// It does not take bytes that hold two codes.
  int at(int64_t row, int64_t column) const;
  /// Whole rows, with a byte for each code. `first` is a multiple of 8. It takes the layouts of
  /// weights: those whose words span columns, and AWQ's.
  void unpack(int64_t first, int64_t count, uint8_t* codes) const;

 private:
  uint32_t word(int64_t number, int64_t line) const;
  /// Some columns of the tensor, each as a run of words.
  std::vector<uint32_t> word_columns(int64_t first, int64_t count) const;

  Weight tensor_;
  Packing packing_;
  int64_t columns_ = 0;
  int64_t pitch_ = 0;  // the bytes of a row of the tensor
  bool has_words_ = false;
  uint8_t flip_ = 0;
};

}  // namespace tenon::models
