#include "plan/source.hpp"

#include "tenon/sdk/emit.hpp"

namespace tenon::cuda {

Source::Source(Plan& owner, std::string name, int threads) : plan(owner) {
  dispatch_.name = std::move(name);
  dispatch_.threads = threads;
  macro("TN_TIER", text(plan.target.tier));
  constant("kThreads", threads);
  include("types.cu");
  include("sync.cu");
}

void Source::include(std::string_view file) {
  if (first_use(std::string(file))) {
    includes_ += kernel_file(file);
  }
}

void Source::constant(std::string_view name, int64_t value) {
  constants_ += text("constexpr int ", name, " = ", value, ";\n");
}

void Source::flag(std::string_view name, bool value) {
  constants_ += text("constexpr bool ", name, " = ", value ? "true" : "false", ";\n");
}

void Source::alias(std::string_view name, std::string_view type) {
  includes_ += text("using ", name, " = ", type, ";\n");
}

void Source::macro(std::string_view name, std::string_view replacement) {
  if (first_use(std::string(name))) {
    constants_ += text("#define ", name, " ", replacement, "\n");
  }
}

std::string Source::argument(const std::string& name, LaunchInteger value, std::string_view type) {
  if (first_use(name)) {
    members_ += text("  alignas(8) ", type, " ", name, ";\n");
    dispatch_.arguments.push_back(std::move(value));
  }
  return "a." + name;
}

std::string Source::real(const std::string& name, double value) {
  return argument(name, launch_constant(std::bit_cast<uint32_t>(static_cast<float>(value))),
                  "float");
}

std::string Source::compiled_in(const std::string& name, int64_t value) {
  if (first_use(name)) {
    members_ += text("  static constexpr int ", name, " = ", value, ";\n");
  }
  return "a." + name;
}

std::string Source::map(const std::string& name, TensorMap description) {
  if (first_use(name)) {
    maps_ += text("  TensorMap ", name, ";\n");
    dispatch_.maps.push_back(std::move(description));
  }
  return "a." + name;
}

void Source::function(std::string_view result, std::string_view name, std::string_view parameters,
                      std::string_view body) {
  append(function_text(result, name, parameters, body));
}

Dispatch& Source::finish(LaunchInteger ctas, int64_t shared_bytes) {
  if (dispatch_.maps.size() * TensorMap::kBytes + dispatch_.arguments.size() * sizeof(int64_t) >
      Dispatch::kMostParameterBytes) {
    decline("the request has more operands and axes than a kernel's parameters hold");
  }
  if (shared_bytes > plan.target.shared_bytes) {
    decline(dispatch_.name, " would need ", shared_bytes, " bytes of shared memory, and a CTA has ",
            plan.target.shared_bytes);
  }
  dispatch_.source = text(prelude(Dialect::Cuda), constants_, includes_, "struct Arguments {\n",
                          maps_, members_, "};\n", code_, kernel_file(dispatch_.name + ".cu"));
  dispatch_.ctas = std::move(ctas);
  dispatch_.shared_bytes = static_cast<int>(shared_bytes);
  return plan.program.dispatches.emplace_back(std::move(dispatch_));
}

std::string function_text(std::string_view result, std::string_view name,
                          std::string_view parameters, std::string_view body) {
  return text("TN_INLINE ", result, " ", name, "(const Arguments& a",
              parameters.empty() ? "" : ", ", parameters, ") {\n", body, "\n}\n");
}

std::string_view type_tag(TenonType type) {
  constexpr std::array<std::string_view, 12> kElementTags{
      "F32", "F32", "F16", "BF16", "E4M3", "E5M2", "Bool", "I8", "U8", "I16", "I32", "I64"};
  return type == TENON_TYPE_E8M0 ? "E8M0" : kElementTags.at(type);
}

std::string_view compute_name(TenonType type) { return compute_type_name(type, Dialect::Cuda); }

}  // namespace tenon::cuda
