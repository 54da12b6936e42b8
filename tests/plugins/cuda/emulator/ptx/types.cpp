#include "ptx/types.hpp"

#include <unordered_map>

namespace tenon::emulator {

std::optional<Type> Type::named(std::string_view name) {
  static const std::unordered_map<std::string_view, Type> types{
      {"pred", {kPredicate, 1}}, {"b8", {kUnsigned, 8}},     {"b16", {kUnsigned, 16}},
      {"b32", {kUnsigned, 32}},  {"b64", {kUnsigned, 64}},   {"u8", {kUnsigned, 8}},
      {"u16", {kUnsigned, 16}},  {"u32", {kUnsigned, 32}},   {"u64", {kUnsigned, 64}},
      {"s8", {kSigned, 8}},      {"s16", {kSigned, 16}},     {"s32", {kSigned, 32}},
      {"s64", {kSigned, 64}},    {"f64", {kF64, 64}},        {"f32", {kF32, 32}},
      {"tf32", {kTf32, 32}},     {"f16", {kF16, 16}},        {"f16x2", {kF16, 16, 2}},
      {"bf16", {kBf16, 16}},     {"bf16x2", {kBf16, 16, 2}}, {"e4m3", {kE4m3, 8}},
      {"e4m3x2", {kE4m3, 8, 2}}, {"e5m2", {kE5m2, 8}},       {"e5m2x2", {kE5m2, 8, 2}}};
  const auto found = types.find(name);
  return found != types.end() ? std::optional(found->second) : std::nullopt;
}

}  // namespace tenon::emulator
