// Numbered matrices of a checkpoint, as one tensor. No byte is copied until a graph needs it.
#pragma once

#include "files/weights.hpp"

namespace tenon::models {

/// Each replaces the matrices that have 0, 1, 2 and so on for the "*" of `pattern`, if there are
/// any, by one tensor of that name. The first gives [count, rows, columns], and the second
/// [all rows, columns]. Matrices that differ in their types or sizes are refused.
void stack_matrices(Weights& weights, const std::string& pattern, const std::string& folder);
void join_matrices(Weights& weights, const std::string& pattern, const std::string& folder);

/// The same tensor, with the bytes of its plain parts in one piece.
Weight with_parts_copied(const Weight& joined);

}  // namespace tenon::models
