// The operation for each form of request.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

using OperationPointer = std::shared_ptr<Operation>;

OperationPointer make_map(const Setup& setup);
/// GATHER and SCATTER.
OperationPointer make_indexing(const Setup& setup);
OperationPointer make_dequantize(const Setup& setup);
OperationPointer make_quantize(const Setup& setup);
OperationPointer make_rope(const Setup& setup);
OperationPointer make_attention(const Setup& setup);
OperationPointer make_reduce(const Setup& setup);
/// Norms and softmax.
OperationPointer make_rows(const Setup& setup);
OperationPointer make_interpreted(const Setup& setup);

sdk::Candidate matmul_candidate(const Setup& setup);
OperationPointer make_matmul(const Setup& setup);

}  // namespace tenon::cpu
