// Generated functions that read a matmul's weights: by kernels/formats.cl where that knows their
// scheme, and else through the SDK, which splices in the scheme's decoder.
#pragma once

#include "plan/target.hpp"
#include "tenon/sdk/gpu/product.hpp"

namespace tenon::opencl {

/// Whether formats.cl reads all the weights as `Codes`.
bool has_codes(const Plan& plan, const Product& product);
/// Whether the `Codes` of any have a minimum.
bool has_minima(const Plan& plan, const Product& product);
/// The neighbouring weights that a work-item reads best at once: 8 or 16.
int weight_run(const Plan& plan, const Product& product);

// The parameters of each function start with (int projection, int side, batch, job).

/// `Codes load_codes(..., k, int part)`, for the group of 32 from k.
void define_codes(Source& source, const Product& product);
/// RUN, and `void load_weights(..., k, tn_term values[RUN])`, for a k below the depth.
void define_weight_runs(Source& source, const Product& product);
/// `Fetched fetch_weights(..., k, int part)` for kernels/fetched.cl, with factors of that type.
void define_fetching(Source& source, const Product& product, TenonType factor);

}  // namespace tenon::opencl
