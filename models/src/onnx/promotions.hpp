// PyTorch's TorchScript exporter widens parts of a 16-bit model that PyTorch itself does not:
// a norm to f64, and everything after the first masked attention to f32. This undoes both.
#pragma once

#include "onnx/file.hpp"
#include "onnx/term.hpp"

namespace tenon::models::onnx {

/// Makes f32 of f64 where all that it does is a norm's arithmetic, which ends in a cast to 16 bits.
void narrow_f64_norms(Subgraph& graph);

/// A value of the file, which the file may have widened from 16 bits to f32.
struct Operand {
  Term term;
  /// The file calls it f32, but `term` has the 16-bit type from which it came.
  bool demoted = false;
  /// What it was before a Cast to f32, if that made it from 16 bits.
  Term uncast{};

  /// With the type that the file gives it.
  Term declared() const { return demoted ? widened(term) : term; }
};

/// The inputs and the results of one node.
class Demotion {
 public:
  Demotion(const Node& node, std::vector<Operand> inputs);

  Terms inputs() const;
  Operand result(const Term& made) const;

 private:
  const Node& node_;
  std::vector<Operand> inputs_;
  TenonType type_ = TENON_TYPE_NONE;  // that the node's f32 values take; NONE if they stay f32
};

}  // namespace tenon::models::onnx
