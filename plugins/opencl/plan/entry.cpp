#include "plan/entry.hpp"

namespace tenon::opencl {
namespace {

std::string arguments_of(const Dispatch& dispatch) {
  std::string passed;
  std::string list;
  std::string values;
  for (const Address& address : dispatch.addresses) {
    passed += text("long ", address.name, ";\n");
    list += text("global uchar* buffer_", address.name, ", ");
    values += text("buffer_", address.name, " + passed.", address.name, ", ");
  }
  for (const Number& number : dispatch.numbers) {
    passed += text(number.type_name(), " ", number.name, ";\n");
    values += text("passed.", number.name, ", ");
  }
  return text("typedef struct {\n", passed, "} Passed;\ntypedef struct {\n",
              dispatch.argument_members(),
              "local void* slots;\n} Arguments;\n#define ARGUMENT_LIST ", list,
              "const Passed passed\n#define ARGUMENT_VALUES {", values, "}\n");
}

}  // namespace

std::string entry_name(const Dispatch& dispatch) { return "tenon_" + dispatch.name; }

std::string whole_source(const Dispatch& dispatch) {
  return text(prelude(Dialect::OpenCl), "#define TN_ENTRY ", entry_name(dispatch), "\n",
              dispatch.constant_macros(), dispatch.head, arguments_of(dispatch), dispatch.body);
}

size_t struct_bytes(const Dispatch& dispatch) {
  const auto numbers = static_cast<int64_t>(dispatch.number_bytes());
  return dispatch.addresses.size() * sizeof(int64_t) + round_up(numbers, sizeof(int64_t));
}

size_t parameter_bytes(const Dispatch& dispatch) {
  return dispatch.addresses.size() * sizeof(int64_t) + struct_bytes(dispatch);
}

void OpenClTarget::check_arguments(const Dispatch& dispatch) const {
  if (parameter_bytes(dispatch) > most_parameter_bytes) {
    decline("so many operands take ", parameter_bytes(dispatch),
            " bytes of parameters, and a kernel has ", most_parameter_bytes);
  }
}

}  // namespace tenon::opencl
