#include "plan/entry.hpp"

#include <algorithm>

namespace tenon::hip {

std::string entry_name(const Dispatch& dispatch) { return "tenon_" + dispatch.name; }

std::string whole_source(const Dispatch& dispatch, const Target& target) {
  return text(prelude(target.dialect), "#define ENTRY ", entry_name(dispatch), "\n",
              dispatch.constant_macros(), dispatch.head,
              "struct Arguments {\ntn_long grid_workgroups;\n", dispatch.argument_members(), "};\n",
              dispatch.body, target.kernel_file("entry"));
}

void HipTarget::check_arguments(const Dispatch& dispatch) const {
  const size_t bytes = sizeof(int64_t) + dispatch.argument_bytes();
  if (bytes > kMostArgumentBytes) {
    decline("the operands of ", dispatch.name, " take ", bytes,
            " bytes of arguments, and a kernel has ", kMostArgumentBytes);
  }
}

Arguments::Arguments(const Dispatch& dispatch, std::span<std::byte* const> addresses,
                     SymbolValues symbols)
    : workgroups(dispatch.cubes(symbols)) {
  require(workgroups <= kGridWidth * kGridHeight, dispatch.name, " would need ", workgroups,
          " workgroups, which no grid holds");
  dispatch.write_numbers(symbols, std::ranges::copy(std::as_bytes(addresses), rest.data()).out);
}

}  // namespace tenon::hip
