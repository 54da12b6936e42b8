#include "plan/wgmma.hpp"

namespace tenon::cuda {
namespace {

std::string_view ptx_type(TenonType type) {
  switch (type) {
    case TENON_TYPE_I8:
      return "s8";
    case TENON_TYPE_F8_E4M3:
      return "e4m3";
    case TENON_TYPE_F8_E5M2:
      return "e5m2";
    default:
      return type_name(type);
  }
}

std::string operand_list(int64_t first, int64_t count) {
  std::string list;
  for (int64_t i = 0; i < count; ++i) {
    list += text(i == 0 ? "{%" : ", %", first + i);
  }
  return list + "}";
}

}  // namespace

std::string Wgmma::function(std::string_view name) const {
  const bool integers = left == TENON_TYPE_I8;
  const bool halves = type_bytes(left) == 2;
  const int64_t count = columns / 2;
  std::string sums;
  for (int64_t i = 0; i < count; ++i) {
    sums += text(i == 0 ? "" : ", ", integers ? "\"+r\"" : "\"+f\"", "(sums[", i, "])");
  }
  std::string modifiers = integers ? "" : ", 1, 1";
  if (halves) {
    modifiers += text(left_in_registers ? "" : ", 0", right_transposed ? ", 1" : ", 0");
  }
  return text("TN_INLINE void ", name, "(", integers ? "int" : "float", " (&sums)[", count, "], ",
              left_in_registers ? "const unsigned (&left)[4]" : "unsigned long long left",
              ", unsigned long long right, bool adds) {\nasm volatile(\"{ .reg .pred adds; "
              "setp.ne.b32 adds, %",
              count + 1, ", 0; wgmma.mma_async.sync.aligned.m64n", columns, halves ? "k16" : "k32",
              integers ? ".s32." : ".f32.", ptx_type(left), ".", ptx_type(right), " ",
              operand_list(0, count), ", ",
              left_in_registers ? operand_list(count + 2, 4) : text("%", count + 2), ", %", count,
              ", adds", modifiers, "; }\"\n: ", sums, "\n: \"l\"(right), \"r\"((int)adds), ",
              left_in_registers ? R"("r"(left[0]), "r"(left[1]), "r"(left[2]), "r"(left[3]))"
                                : "\"l\"(left)",
              ");\n}\n");
}

}  // namespace tenon::cuda
