#include "dialects.hpp"

namespace tenon::sdk {
namespace {

// The .inl files are in the C that the dialects share, and use what a dialect's own file defines.
// clang-format off
constexpr std::array<Spelling, 4> kSpellings{{
    {"cuda",
#include "prelude.cu.inc"
#include "arithmetic.inl.inc"
#include "floats.inl.inc"
     ,
#include "programs.cu.inc"
#include "vector.inl.inc"
#include "planes.inl.inc"
     , "signed char", "unsigned char", "short", "unsigned short", "unsigned", "long long",
     "unsigned long long", "ull"},
    {"hip",
#include "prelude.hip.inc"
#include "arithmetic.inl.inc"
#include "floats.inl.inc"
#include "saturate.inl.inc"
     ,
#include "programs.hip.inc"
#include "vector.inl.inc"
#include "planes.inl.inc"
     , "signed char", "unsigned char", "short", "unsigned short", "unsigned", "long long",
     "unsigned long long", "ull"},
    {"opencl",
#include "prelude.cl.inc"
#include "arithmetic.inl.inc"
#include "floats.inl.inc"
#include "saturate.inl.inc"
     ,
#include "programs.cl.inc"
     "#ifdef TN_PLANES\n"
#include "planes.inl.inc"
     "#endif\n", "char", "uchar", "short", "ushort", "uint", "long", "ulong", "ul", "global ",
     "local "},
    {"glsl",
#include "prelude.glsl.inc"
#include "arithmetic.inl.inc"
#include "floats.inl.inc"
#include "saturate.inl.inc"
#include "math.glsl.inc"
     ,
#include "programs.glsl.inc"
#include "planes.inl.inc"
     , "int8_t", "uint8_t", "int16_t", "uint16_t", "uint", "int64_t", "uint64_t", "ul"},
}};
// clang-format on

}  // namespace

const Spelling& spelling(Dialect dialect) { return kSpellings[static_cast<size_t>(dialect)]; }

}  // namespace tenon::sdk
