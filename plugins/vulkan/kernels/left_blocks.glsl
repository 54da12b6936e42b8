// The left side of matmul_matrices in memory: *blocks* of M rows by K values, each stored by rows.
// The blocks of one *slice*, which is K values of every row, follow each other.
//
// An *arranged* block holds instead the 8 elements of each invocation of a subgroup, one invocation
// after another, so that one load fills an invocation's part of the matrix. Which elements those
// are is the driver's own matter: arrange_rows only copies them out of a matrix of the same type.
#include "matrices.glsl"

const int kBlockOctets = M * K / 8;

// A driver that keeps an element in two invocations has longer matrices, whose blocks stay as they
// are.
bool can_arrange() {
  LeftMatrix any;
  return kBlockOctets == SUBGROUP_SIZE && any.length() == 8;
}
