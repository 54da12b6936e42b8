// The C++ that CUDA's kernel files take beside the SDK's generated functions.
#pragma once

#include "plan/target.hpp"

namespace tenon::cuda {

inline void add_alias(Source& source, std::string_view name, std::string_view type) {
  source.append_head(text("using ", name, " = ", type, ";\n"));
}

/// A static function of a generated struct.
inline std::string member_function(std::string_view result, std::string_view name,
                                   std::string_view parameters, std::string_view body) {
  return text("TN_INLINE ", result, " ", name, "(const Arguments& a",
              parameters.empty() ? "" : ", ", parameters, ") {\n", body, "\n}\n");
}

/// The name of f32, f16 or bf16 in kernels/types.cu.
inline std::string_view type_tag(TenonType type) {
  switch (type) {
    case TENON_TYPE_F16:
      return "F16";
    case TENON_TYPE_BF16:
      return "BF16";
    default:
      return "F32";
  }
}

}  // namespace tenon::cuda
