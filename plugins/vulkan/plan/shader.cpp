#include "plan/shader.hpp"

#include <algorithm>

namespace tenon::vulkan {
namespace {

/// What kernels make of the first push constants, which are members of `block`.
std::string read_head(std::string_view block) {
  return text("uint cube_number() { return ", block, "tn_first_workgroup + gl_WorkGroupID.x; }\n",
              "#undef TN_RUN_TIME_ZERO\n#define TN_RUN_TIME_ZERO ", block, "tn_zero\n");
}

std::string declare_arguments(const gpu::Dispatch& dispatch, const Target& target) {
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

}  // namespace

Shader::Shader(const gpu::Dispatch& dispatch, const Target& target)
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

}  // namespace tenon::vulkan
