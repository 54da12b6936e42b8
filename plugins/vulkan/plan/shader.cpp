#include "plan/shader.hpp"

namespace tenon::vulkan {
namespace {

/// What kernels make of the first push constants, which are members of `block`.
std::string read_head(std::string_view block) {
  return text("uint cube_number() { return ", block, "tn_first_workgroup + gl_WorkGroupID.x; }\n",
              "#undef TN_RUN_TIME_ZERO\n#define TN_RUN_TIME_ZERO ", block, "tn_zero\n");
}

std::string declare_arguments(const gpu::Dispatch& dispatch, const Target& target) {
  std::string members;
  std::string renaming;
  for (const gpu::Address& address : dispatch.addresses) {
    members += text("tn_address ", address.name, ";\n");
  }
  for (const gpu::Number& number : dispatch.numbers) {
    members += text(number.type_name(), " ", number.name, ";\n");
    if (number.name == "length") {  // after a dot, GLSL takes that word for its method
      renaming = "#define length tn_length\n";
    }
  }
  const size_t bytes = argument_bytes(dispatch);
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

size_t argument_bytes(const gpu::Dispatch& dispatch) {
  return dispatch.addresses.size() * sizeof(uint64_t) + dispatch.number_bytes();
}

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
