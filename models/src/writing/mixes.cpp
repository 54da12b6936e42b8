// Each matrix gets the type that llama.cpp gives it, so a name means the same size of file.
#include "writing/mixes.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models {
namespace {

/// Whether a rule holds for a layer of a model.
using Layers = bool (*)(int64_t layer, const Model& model);

bool all_layers(int64_t /*layer*/, const Model& /*model*/) { return true; }

template <int kCount>
bool first(int64_t layer, const Model& /*model*/) {
  return layer < kCount;
}

template <int kParts>
bool first_part(int64_t layer, const Model& model) {
  return layer < std::ssize(model.layers) / kParts;
}

/// The first and the last eighth, and every third layer between them.
bool half_of_layers(int64_t layer, const Model& model) {
  const int64_t count = std::ssize(model.layers);
  return layer < count / 8 || layer >= 7 * count / 8 || (layer - count / 8) % 3 == 2;
}

/// Where many heads share their values, more bits for those cost little.
bool shared_values(int64_t layer, const Model& model) {
  const Attention* attention = model.layers[layer].attention();
  return attention != nullptr && attention->heads >= 4 * attention->key_heads;
}

}  // namespace

struct Recipe {
  struct Exception {
    std::string_view matrix;
    TenonFormat format;
    Layers layers = all_layers;
  };

  const char* name;
  int64_t file_type;
  TenonFormat format;
  std::vector<Exception> exceptions{};  // the first that fits counts
  TenonType type = TENON_TYPE_F32;
};

namespace {

const std::vector<Recipe>& recipes() {
  using Exception = Recipe::Exception;
  constexpr TenonFormat kQ3 = TENON_FORMAT_Q3_K;
  constexpr TenonFormat kQ4 = TENON_FORMAT_Q4_K;
  constexpr TenonFormat kQ5 = TENON_FORMAT_Q5_K;
  constexpr TenonFormat kQ6 = TENON_FORMAT_Q6_K;
  const std::vector<Exception> q3_k_m{
      {"attn_v", kQ5, first<2>}, {"attn_v", kQ4},      {"attn_qkv", kQ5, first<2>},
      {"attn_qkv", kQ4},         {"attn_output", kQ4}, {"ffn_down", kQ5, first_part<16>},
      {"ffn_down", kQ4}};
  const std::vector<Exception> medium{{"attn_v", kQ6, half_of_layers},
                                      {"attn_qkv", kQ6, half_of_layers},
                                      {"ffn_down", kQ6, half_of_layers}};
  const std::vector<Exception> iq4{{"attn_v", kQ5, shared_values},
                                   {"ffn_down", kQ5, first_part<8>}};
  static const std::vector<Recipe> kAll{
      {"f16", 1, 0, {}, TENON_TYPE_F16},
      {"bf16", 32, 0, {}, TENON_TYPE_BF16},
      {"q8_0", 7, TENON_FORMAT_Q8_0},
      {"q6_k", 18, kQ6},
      {"q5_k_m", 17, kQ5, medium},
      {"q5_k", 17, kQ5, medium},
      {"q5_k_s", 16, kQ5},
      {"q5_1", 9, TENON_FORMAT_Q5_1},
      {"q5_0", 8, TENON_FORMAT_Q5_0},
      {"q4_k_m", 15, kQ4, medium},
      {"q4_k", 15, kQ4, medium},
      {"q4_k_s",
       14,
       kQ4,
       {{"attn_v", kQ5, first<4>}, {"attn_qkv", kQ5, first<4>}, {"ffn_down", kQ5, first_part<8>}}},
      {"q4_1", 3, TENON_FORMAT_Q4_1},
      {"q4_0", 2, TENON_FORMAT_Q4_0},
      {"iq4_nl", 25, TENON_FORMAT_IQ4_NL, iq4},
      {"iq4_xs", 30, TENON_FORMAT_IQ4_XS, iq4},
      {"q3_k_l",
       13,
       kQ3,
       {{"attn_v", kQ5}, {"attn_qkv", kQ5}, {"attn_output", kQ5}, {"ffn_down", kQ5}}},
      {"q3_k_m", 12, kQ3, q3_k_m},
      {"q3_k", 12, kQ3, q3_k_m},
      {"q3_k_s", 11, kQ3},
      {"q2_k",
       10,
       TENON_FORMAT_Q2_K,
       {{"attn_v", kQ4, shared_values},
        {"attn_v", kQ3},
        {"attn_qkv", kQ3},
        {"attn_output", kQ3},
        {"ffn_down", kQ3}}}};
  return kAll;
}

const Recipe& recipe_named(std::string_view name) {
  const auto same = [](char a, char b) { return a == std::tolower(static_cast<unsigned char>(b)); };
  std::string known;
  for (const Recipe& each : recipes()) {
    if (std::ranges::equal(std::string_view(each.name), name, same)) {
      return each;
    }
    known += text(known.empty() ? "" : ", ", each.name);
  }
  throw Error(TENON_INVALID_ARGUMENT,
              text("the type \"", name, "\" cannot be written; these can: ", known));
}

TenonFormat mixed_format(const Recipe& recipe, const Model& model, const std::string& name) {
  const bool makes_logits = name == "output.weight" || (name == "token_embd.weight" &&
                                                        model.find("output.weight", 0) == nullptr);
  if (makes_logits && recipe.format != TENON_FORMAT_Q8_0) {
    return TENON_FORMAT_Q6_K;
  }
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    for (const Recipe::Exception& each : recipe.exceptions) {
      const std::string stem = text("blk.", layer, ".", each.matrix);
      if (each.layers(layer, model) && (name == stem + ".weight" || name == stem + "_exps.weight" ||
                                        name == stem + "_shexp.weight")) {
        return each.format;
      }
    }
  }
  return recipe.format;
}

/// A format with blocks of 32 that is at least as accurate.
TenonFormat with_short_blocks(TenonFormat format) {
  switch (format) {
    case TENON_FORMAT_Q2_K:
    case TENON_FORMAT_Q3_K:
      return TENON_FORMAT_Q4_0;
    case TENON_FORMAT_IQ4_XS:
      return TENON_FORMAT_IQ4_NL;
    case TENON_FORMAT_Q4_K:
      return TENON_FORMAT_Q5_0;
    case TENON_FORMAT_Q5_K:
      return TENON_FORMAT_Q5_1;
    case TENON_FORMAT_Q6_K:
      return TENON_FORMAT_Q8_0;
    default:
      return format;
  }
}

}  // namespace

Mix::Mix(std::string_view name, bool pure) : recipe_(recipe_named(name)), pure_(pure) {}

const char* Mix::name_at(size_t index) {
  return index < recipes().size() ? recipes()[index].name : nullptr;
}

int64_t Mix::file_type() const { return recipe_.file_type; }

const TensorType& Mix::type_of(const Model& model, const std::string& name, int64_t length) const {
  if (recipe_.format == 0) {
    return tensor_type_of(recipe_.type, 0);
  }
  const TenonFormat wanted = pure_ ? recipe_.format : mixed_format(recipe_, model, name);
  for (const TenonFormat format : {wanted, with_short_blocks(wanted)}) {
    if (const TensorType& type = tensor_type_of(TENON_TYPE_F32, format); length % type.block == 0) {
      return type;
    }
  }
  return tensor_type_of(TENON_TYPE_F16, 0);
}

}  // namespace tenon::models
