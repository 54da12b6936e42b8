// A dispatch as GLSL: its complete source, and the values that specialize it.
#pragma once

#include <algorithm>

#include "plan/target.hpp"

namespace tenon::vulkan {

/// A dispatch may be cut into several. So the push constants start with the number of a part's
/// first workgroup, and a zero. The arguments follow from this offset on, or else fill a uniform
/// buffer. The addresses come first, and then the numbers.
constexpr uint32_t kArgumentOffset = 8;
constexpr uint32_t kMostArgumentBytes = 4096;

struct Shader {
  /// Declines a dispatch with too many arguments.
  Shader(const gpu::Dispatch& dispatch, const Target& target)
      : name(dispatch.name),
        source(text(prelude(target.dialect), "layout(local_size_x_id = 0) in;\n")) {
    for (const auto& [constant, value] : dispatch.constants) {
      defaults += text("#define TN_DEFAULT_", constant, " ", value, "\n");
      source += text("layout(constant_id = ", constants.size(), ") const int ", constant,
                     " = TN_DEFAULT_", constant, ";\n");
      constants.push_back(static_cast<uint32_t>(value));
    }
    source += text(dispatch.head, declare_arguments(dispatch, target), dispatch.body);
  }

  std::string whole_source() const { return text("#version 460\n", defaults, source); }

  std::string name;
  /// It is the same for all values of the constants, and so one module serves them all.
  std::string source;
  /// GLSL wants a sensible default for each constant. A pipeline overrides them all.
  std::string defaults;
  /// By their numbers. The first is the number of invocations in a workgroup.
  std::vector<uint32_t> constants;

 private:
  /// What kernels make of the first push constants, which are members of `block`.
  static std::string read_head(std::string_view block) {
    return text("uint cube_number() { return ", block, "tn_first_workgroup + gl_WorkGroupID.x; }\n",
                "#undef TN_RUN_TIME_ZERO\n#define TN_RUN_TIME_ZERO ", block, "tn_zero\n");
  }

  static std::string declare_arguments(const gpu::Dispatch& dispatch, const Target& target) {
    const std::string members = dispatch.argument_members();
    // After a dot, GLSL takes that word for its method.
    const std::string_view renaming =
        std::ranges::count(dispatch.numbers, "length", &gpu::Number::name) > 0
            ? "#define length tn_length\n"
            : "";
    const size_t bytes = dispatch.argument_bytes();
    if (bytes > kMostArgumentBytes) {
      decline(dispatch.name, " would have ", bytes, " bytes of arguments, and a kernel takes ",
              kMostArgumentBytes);
    }
    if (kArgumentOffset + bytes <= target.push_bytes) {
      return text(renaming, "layout(push_constant) uniform Arguments {\nuint tn_first_workgroup;\n",
                  "uint tn_zero;\n", members, "} a;\n", read_head("a."));
    }
    return text(renaming,
                "layout(push_constant) uniform Part { uint tn_first_workgroup; uint tn_zero; };\n",
                "layout(binding = 0) uniform Arguments {\n", members, "} a;\n", read_head(""));
  }
};

}  // namespace tenon::vulkan
