#include "quantized/methods.hpp"

#include <algorithm>

#include "text/unicode.hpp"

namespace tenon::models {
namespace {

struct Method {
  std::string_view name;
  decltype(read_awq)* read;
  /// Whether its layout is the same for a layer whose plain matrix is [inputs, outputs].
  bool takes_transposed = false;
};

constexpr std::array<Method, 7> kMethods{{{"awq", read_awq},
                                          {"compressed-tensors", read_compressed_tensors},
                                          {"fbgemm_fp8", read_fp8},
                                          {"fp8", read_fp8},
                                          {"gptq", read_gptq, true},
                                          {"mxfp4", read_mxfp4},
                                          {"mxfp8", read_fp8}}};

}  // namespace

void read_quantized(const Config& settings, bool transposed, const std::string& folder,
                    Weights& weights) {
  std::vector<std::string_view> names;
  std::ranges::transform(kMethods, std::back_inserter(names), &Method::name);
  const std::string name = read_choice(settings, "quant_method", names);
  if (name.empty()) {
    settings.refuse("quant_method", " is missing or null: give it a value");
  }
  const Method& method = *std::ranges::find(kMethods, name, &Method::name);
  if (transposed && !method.takes_transposed) {
    settings.refuse("quant_method", ": \"", name, "\" is not supported for this architecture, ",
                    "whose matrices are [inputs, outputs]; gptq is");
  }
  method.read(settings, folder, weights);
}

std::string read_choice(const Config& settings, const char* key,
                        const std::vector<std::string_view>& supported) {
  if (!settings.is_set(key)) {
    return "";
  }
  std::string choice = lowercased(settings.get<std::string>(key));
  if (std::ranges::count(supported, choice) == 0) {
    std::string listed;
    for (const std::string_view each : supported) {
      listed += text(listed.empty() ? "" : ", ", each);
    }
    settings.refuse(key, ": ", settings[key].dump(), " is not supported; these are: ", listed);
  }
  return choice;
}

void refuse_if_used(const Config& settings, const std::vector<const char*>& keys) {
  for (const char* key : keys) {
    if (!settings[key].empty() && settings[key] != false) {
      settings.refuse(key, " is not supported: use a checkpoint that was made without it");
    }
  }
}

int64_t read_group_size(const Config& settings, int64_t otherwise) {
  return settings["group_size"] == -1 ? 0 : settings.size_or("group_size", otherwise);
}

std::pair<int64_t, int64_t> read_block_size(const Config& settings, const char* key) {
  const auto sizes = settings.get<std::vector<int64_t>>(key);
  if (sizes.size() != 2 || std::ranges::min(sizes) < 1 || std::ranges::max(sizes) > kLargestSize) {
    settings.refuse(key, " must be two positive sizes, and is ", settings[key].dump());
  }
  return {sizes[0], sizes[1]};
}

}  // namespace tenon::models
