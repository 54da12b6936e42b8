#include "tenon/sdk/gpu/source.hpp"

#include <algorithm>
#include <cmath>

namespace tenon::sdk::gpu {
namespace {

/// Half of an int's range, which leaves room for tiles that pass a tensor's end.
constexpr double kNarrowLimit = 1 << 30;

bool needs_wide_indices(const Request& request, const Value& value) {
  double count = 1;
  double reach = 0;
  for (int axis = 0; axis < value.rank(); ++axis) {
    const auto size = static_cast<double>(std::max<int64_t>(request.largest(value.size(axis)), 1));
    const Dim stride{std::abs(value.stride(axis).factor), value.stride(axis).symbol};
    count *= size;
    reach += value.internal() ? 0 : (size - 1) * static_cast<double>(request.largest(stride));
  }
  return std::max(count, reach) >= kNarrowLimit;
}

}  // namespace

Source::Source(Plan& owner, std::string name, int64_t units)
    : plan(owner),
      request{owner.request.precision, owner.request.symbols, owner.request.values, {}} {
  dispatch_.name = std::move(name);
  dispatch_.units = units;
  wide_ = std::ranges::any_of(request.values,
                              [&](const Value& each) { return needs_wide_indices(request, each); });
  constant("UNITS", units);
  define("tn_index", wide_ ? "tn_long" : "int");
  define("tn_unsigned_index", wide_ ? "tn_ulong" : "tn_uint");
  if (plan.target.dialect == Dialect::Glsl) {
    define("TN_IN_GLSL", 1);
  }
  define("TN_FLUSHES", plan.target.flushes_subnormals ? 1 : 0);
  include("language");
  plan.target.begin(*this);
}

void Source::define(const std::string& name, std::string_view replacement) {
  if (first_use("#" + name)) {
    macros_ += text("#define ", name, " ", replacement, "\n");
  }
}

void Source::constant(const std::string& name, int64_t value) {
  if (first_use("#" + name)) {
    dispatch_.constants.emplace_back(name, value);
  }
}

std::string Source::expand(std::string_view file) {
  if (!first_use(text("<", file))) {
    return "";
  }
  constexpr std::string_view kDirective = "\n#include \"";
  std::string code(plan.target.kernel_file(file));
  for (size_t at = code.find(kDirective); at != std::string::npos; at = code.find(kDirective, at)) {
    const size_t name = at + kDirective.size();
    const size_t end = code.find('"', name);
    const std::string other = code.substr(name, std::min(code.find('.', name), end) - name);
    code.replace(at + 1, end - at, expand(other));
  }
  return code;
}

std::string Source::address(const std::string& name, Place place, Touch touch) {
  auto found = std::ranges::find(dispatch_.addresses, name, &Address::name);
  if (found == dispatch_.addresses.end()) {
    found = dispatch_.addresses.insert(found, {name, place});
  }
  found->read = found->read || touch != Touch::Write;
  found->written = found->written || touch != Touch::Read;
  return "a." + name;
}

std::string Source::number(const std::string& name, Number::Type type, LaunchInteger value) {
  if (first_use("." + name)) {
    dispatch_.numbers.push_back({name, type, std::move(value)});
  }
  return "a." + name;
}

void Source::function(std::string_view result, std::string_view name, std::string_view parameters,
                      std::string_view body) {
  append(
      text("TN_INLINE ", result, " ", name, "(TN_PARAMETERS ", parameters, ") {\n", body, "\n}\n"));
}

Dispatch& Source::finish(LaunchInteger cubes, int64_t shared_bytes) {
  const TenonDeviceInfo& device = plan.target.device;
  if (dispatch_.units > std::min(device.max_cube_size_x, device.max_units_per_cube)) {
    decline("the device has no cubes of ", dispatch_.units, " units for ", dispatch_.name);
  }
  if (static_cast<uint64_t>(shared_bytes) > device.shared_memory_bytes) {
    decline(dispatch_.name, " takes ", shared_bytes, " bytes of shared memory, and the device has ",
            device.shared_memory_bytes);
  }
  append_file(dispatch_.name);
  dispatch_.head.insert(0, macros_);
  std::ranges::stable_sort(dispatch_.numbers, std::greater(), &Number::bytes);
  dispatch_.cubes = std::move(cubes);
  dispatch_.shared_bytes = shared_bytes;
  return plan.work.dispatches.emplace_back(std::move(dispatch_));
}

}  // namespace tenon::sdk::gpu
