// The methods that a folder's quantization_config may name.
#pragma once

#include "files/config.hpp"
#include "files/weights.hpp"

namespace tenon::models {

/// Replaces the tensors of each quantized matrix by one weight, which is [outputs, inputs].
/// `transposed` says that the model's plain matrices are [inputs, outputs].
void read_quantized(const Config& settings, bool transposed, const std::string& folder,
                    Weights& weights);

void read_awq(const Config& settings, const std::string& folder, Weights& weights);
void read_compressed_tensors(const Config& settings, const std::string& folder, Weights& weights);
void read_fp8(const Config& settings, const std::string& folder, Weights& weights);
void read_gptq(const Config& settings, const std::string& folder, Weights& weights);
void read_mxfp4(const Config& settings, const std::string& folder, Weights& weights);

/// The setting in lower case, which must be one of `supported`. It is empty if it is not set.
std::string read_choice(const Config& settings, const char* key,
                        const std::vector<std::string_view>& supported);
/// Refuses each of these settings, unless it is null, false or empty.
void refuse_if_used(const Config& settings, const std::vector<const char*>& keys);
/// `group_size`, with 0 for a whole row.
int64_t read_group_size(const Config& settings, int64_t otherwise);
/// The rows and the columns that share a scale.
std::pair<int64_t, int64_t> read_block_size(const Config& settings, const char* key);

}  // namespace tenon::models
