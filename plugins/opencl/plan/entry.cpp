#include "plan/entry.hpp"

namespace tenon::opencl {
namespace {

std::string arguments_of(const Dispatch& dispatch) {
  std::string passed;
  std::string members;
  std::string list;
  std::string values;
  for (const Address& address : dispatch.addresses) {
    passed += text("  long ", address.name, ";\n");
    members += text("  tn_address ", address.name, ";\n");
    list += text("global uchar* buffer_", address.name, ", ");
    values += text("buffer_", address.name, " + passed.", address.name, ", ");
  }
  for (const Number& number : dispatch.numbers) {
    const std::string member = text("  ", number.type_name(), " ", number.name, ";\n");
    passed += member;
    members += member;
    values += text("passed.", number.name, ", ");
  }
  return text("typedef struct {\n", passed, "} Passed;\ntypedef struct {\n", members,
              "} Arguments;\n#define ARGUMENT_LIST ", list,
              "const Passed passed\n#define ARGUMENT_VALUES {", values, "}\n");
}

}  // namespace

std::string entry_name(const Dispatch& dispatch) { return "tenon_" + dispatch.name; }

std::string whole_source(const Dispatch& dispatch) {
  std::string source(prelude(Dialect::OpenCl));
  for (const auto& [name, value] : dispatch.constants) {
    source += text("#define ", name, " ", value, "\n");
  }
  return text(source, dispatch.head, arguments_of(dispatch), dispatch.body);
}

size_t struct_bytes(const Dispatch& dispatch) {
  const auto numbers = static_cast<int64_t>(dispatch.number_bytes());
  return dispatch.addresses.size() * sizeof(int64_t) + round_up(numbers, sizeof(int64_t));
}

size_t parameter_bytes(const Dispatch& dispatch) {
  return dispatch.addresses.size() * sizeof(int64_t) + struct_bytes(dispatch);
}

}  // namespace tenon::opencl
