// Reductions of integers, as ONNX Runtime gives them: the true value, truncated, which saturates at
// the ends of its type. The axes stay, with one element.
#pragma once

#include "onnx/term.hpp"

namespace tenon::models::onnx::integers {

Term sum(const Term& x, const Axes& axes);
Term product(const Term& x, const Axes& axes);
Term mean(const Term& x, const Axes& axes);
Term l1(const Term& x, const Axes& axes);
Term l2(const Term& x, const Axes& axes);
Term sum_square(const Term& x, const Axes& axes);
Term log_sum(const Term& x, const Axes& axes);
Term log_sum_exp(const Term& x, const Axes& axes);

}  // namespace tenon::models::onnx::integers
