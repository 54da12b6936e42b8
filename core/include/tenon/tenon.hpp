// Tenon's C++ layer: value types and exceptions over tenon.h, which states each contract.
#pragma once

#include "tenon/executable.hpp"
#include "tenon/graph.hpp"
#include "tenon/ops.hpp"
#include "tenon/quantization.hpp"
#include "tenon/runtime.hpp"
#include "tenon/stream.hpp"
#include "tenon/tensor.hpp"
