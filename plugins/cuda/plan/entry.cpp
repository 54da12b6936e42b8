#include "plan/entry.hpp"

namespace tenon::cuda {

LaunchDetails& LaunchDetails::of(Source& source) {
  auto* details = std::any_cast<LaunchDetails>(&source.details());
  return details != nullptr ? *details : source.details().emplace<LaunchDetails>();
}

const LaunchDetails& LaunchDetails::of(const Dispatch& dispatch) {
  static const LaunchDetails none;
  const auto* details = std::any_cast<LaunchDetails>(&dispatch.details);
  return details != nullptr ? *details : none;
}

std::string add_map(Source& source, const std::string& name, TensorMap map) {
  source.define("TN_ARGUMENTS_IN_PLACE", 1);
  LaunchDetails::of(source).maps.emplace(name, std::move(map));
  return "a." + name;
}

std::string whole_source(const Dispatch& dispatch) {
  std::string source = text(prelude(Dialect::Cuda), "#define TN_ENTRY ", dispatch.name, "\n");
  for (const auto& [name, value] : dispatch.constants) {
    source += text("constexpr int ", name, " = ", value, ";\n");
  }
  source += dispatch.head + "struct Arguments {\n";
  for (const auto& [name, map] : LaunchDetails::of(dispatch).maps) {
    source += text("TensorMap ", name, ";\n");
  }
  return text(source, dispatch.argument_members(), "};\n", dispatch.body);
}

void Target::check_arguments(const Dispatch& dispatch) const {
  if (LaunchDetails::of(dispatch).maps.size() * TensorMap::kBytes + dispatch.argument_bytes() >
      kMostParameterBytes) {
    decline("the request has more operands and axes than a kernel's parameters hold");
  }
}

}  // namespace tenon::cuda
