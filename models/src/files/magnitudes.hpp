// Upper bounds on a tensor's values, which are found without decoding it.
#pragma once

#include <span>

#include "files/weights.hpp"

namespace tenon::models {

/// The values of a row that share a bound: a block of the format, or as many plain values.
int64_t block_length(const Weight& weight);
/// Sets `peaks` to a bound on the magnitudes in each block of a row. The last block may be short.
void block_peaks(const Weight& weight, int64_t row, std::vector<float>& peaks);
/// A bound on the magnitude of each of a vector's values, which is exact unless it is quantized.
std::vector<float> magnitudes(const Weight& vector);
/// All values of a tensor of F32, F16 or BF16.
std::vector<float> floats_of(const Weight& plain);

}  // namespace tenon::models
