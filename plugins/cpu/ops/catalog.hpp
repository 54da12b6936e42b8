// The operation for each form of request. The request outlives it.
#pragma once

#include "ops/operation.hpp"
#include "tenon/sdk/forms.hpp"

namespace tenon::cpu {

using OperationPointer = std::shared_ptr<Operation>;

OperationPointer make_map(const Machine& machine, const sdk::Request& request,
                          const sdk::Node& node);
/// GATHER and SCATTER.
OperationPointer make_indexing(const Machine& machine, const sdk::Request& request,
                               const sdk::Node& node);
OperationPointer make_dequantize(const Machine& machine, const sdk::Request& request,
                                 const sdk::Node& node);
OperationPointer make_quantize(const Machine& machine, const sdk::Request& request,
                               const sdk::Node& node);
OperationPointer make_rope(const Machine& machine, const sdk::Request& request,
                           const sdk::Node& node);
OperationPointer make_attention(const Machine& machine, const sdk::Request& request,
                                const sdk::Node& node);

OperationPointer make_reduce(const Machine& machine, const sdk::Request& request,
                             const sdk::RowForm& form);
/// Norms and softmax.
OperationPointer make_rows(const Machine& machine, const sdk::Request& request,
                           const sdk::RowForm& form);

sdk::Candidate interpreted_candidate(const sdk::Node& node);
OperationPointer make_interpreted(const Machine& machine, const sdk::Request& request,
                                  const sdk::Node& node, const sdk::Schedule& schedule);

sdk::Candidate matmul_candidate(const Machine& machine, const sdk::Request& request,
                                const sdk::MatmulForm& form);
OperationPointer make_matmul(const Machine& machine, const sdk::Request& request,
                             const sdk::MatmulForm& form, const sdk::Schedule& schedule);

}  // namespace tenon::cpu
