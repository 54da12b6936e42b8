// How a matmul kernel reads its weights, 16 at a time.
#pragma once

#include "plan/target.hpp"
#include "tenon/sdk/gpu/product.hpp"

namespace tenon::hip {

/// Whether kernels/codes.hip reads all the weights. Then the depth is a multiple of 32.
bool are_codes(const Plan& plan, const Product& product);
/// Whether all the weights are such factors already, in rows of whole, aligned pieces.
bool are_factors(const Plan& plan, const Product& product, Factor factor);

// The parameters of each function start with (int projection, int side, batch, job). A piece is
// half 0 or 1 of a pair, and starts before the depth.

/// HAS_MINIMA, and `Codes load_codes(..., pair, int half)`.
void define_load_codes(Source& source, const Product& product);
/// `void load_weights(..., pair, int half, tn_term values[16])`, for any weights. A scheme that
/// codes.hip lacks is read by its own decoder.
void define_load_weights(Source& source, const Product& product);
/// `tn_address weight_row(..., int)`, for weights that are factors.
void define_weight_row(Source& source, const Product& product);

}  // namespace tenon::hip
