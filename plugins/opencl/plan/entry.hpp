// A dispatch as an OpenCL kernel.
//
// Its parameters are a buffer for each address, and then one struct, which holds each address's
// offset in its buffer and then the numbers.
#pragma once

#include "plan/target.hpp"

namespace tenon::opencl {

std::string entry_name(const Dispatch& dispatch);
std::string whole_source(const Dispatch& dispatch);
size_t struct_bytes(const Dispatch& dispatch);
/// Of all the kernel's parameters.
size_t parameter_bytes(const Dispatch& dispatch);

}  // namespace tenon::opencl
