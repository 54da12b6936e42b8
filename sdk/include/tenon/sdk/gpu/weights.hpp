// Fast readers of weights, which are generated from a format's description.
//
// A *run* is 16 neighbouring weights, or as many floats as fill 16 bytes. A *piece* is one run, or
// two runs whose codes share their bytes: its *parts*. A reader fetches a piece in a few wide
// loads, and unpacks its parts later, so a kernel may keep loads in flight. kernels/codes.inl has
// the types.
#pragma once

#include "tenon/sdk/gpu/product.hpp"

namespace tenon::sdk::gpu {

class WeightReader {
 public:
  /// Empty if only the scheme's decoder, or loads of single elements, can read the rows. With
  /// `pairs`, pieces have two parts where the format allows.
  static std::optional<WeightReader> of(const Request& request, const Value& value,
                                        bool pairs = false);

  int run_values() const { return std::min(16, 128 * format.codes.span / format.codes.bits()); }
  int piece_values() const { return run_values() * (partner > 0 ? 2 : 1); }
  /// The run that is a part of a piece.
  int64_t run_of(int64_t piece, int part) const {
    return partner > 0 ? piece / partner * 2 * partner + piece % partner + int64_t{part} * partner
                       : piece;
  }

  /// Defines these, once for each name:
  ///
  ///   PieceWords fetch_NAME(WeightRow row, int piece)
  ///   Codes unpack_NAME(WeightRow row, PieceWords got, int piece, int part)
  void define(Source& source) const;
  /// A statement that declares `WeightRow row`.
  std::string row(Source& source, int32_t value, const Coordinates& at, int number = 0) const;

  /// One of the two parts of a block, along a row.
  struct Array {
    int start = 0;  // in the block
    int pitch = 0;  // from one block to the next
    int alignment = 1;
  };

  Format format;
  std::string name;
  int partner = 0;  // how many runs lie from a piece's first part to its second, if it has one
  Array wide;
  Array rest;
  bool has_pair_table = false;  // see split_layout.hpp
};

/// The name of the function that widens the bits of a format's factor.
std::string factor_widening(const Format& format);

/// Whether all the weights have integer codes that a reader gives, in whole pairs of runs.
bool has_integer_codes(const Plan& plan, const Product& product);
/// Whether any has a scheme that a reader gives.
bool has_any_codes(const Plan& plan, const Product& product);

// The parameters of these functions start with (int projection, int side, batch, job).

/// Defines HAS_MINIMA and `Codes load_codes(..., int run)`, where `has_integer_codes` holds.
void define_load_codes(Source& source, const Product& product);
/// Defines `void load_weights(..., tn_index k, tn_term values[width])` for any weights. k is a
/// multiple of `width` below the depth. At a width of 16, schemes go through their readers.
void define_load_weights(Source& source, const Product& product, int width);
/// The statements of that function for one row, where k stays below the next multiple of `step`.
std::string load_weights(Source& source, int32_t value, const Coordinates& row, int width,
                         int step);

}  // namespace tenon::sdk::gpu
