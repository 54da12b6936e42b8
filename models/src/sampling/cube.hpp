// A program in which the units of a cube sum and search together.
#pragma once

#include "tenon/sdk/program_builder.hpp"

namespace tenon::models {

using sdk::Memory;
using sdk::Term;

/// All units of the cube must reach each of these calls.
class CubeProgram : public sdk::ProgramBuilder {
 public:
  using Function = std::function<Term(Term)>;

  /// A power of two.
  explicit CubeProgram(int64_t units);

  Term sum(Term own) { return scan(own, TENON_IR_ADD).total; }
  Term peak(Term own) { return scan(own, TENON_IR_MAXIMUM).total; }

  struct Found {
    Term index;
    Term rest;  // of the target, after the weights before that index
  };
  /// The first of `count` i32 weights at which their running sum reaches a target. The target is a
  /// function of their total, and is kept between 1 and that total.
  Found find(int64_t count, const Function& weight_at, const Function& target_of);

 private:
  struct Scanned {
    Term running;  // up to and with this unit
    Term total;
  };

  Scanned scan(Term own, TenonOpcode combine);

  int64_t units_;
  Memory lanes_;  // two rows that take turns, so that a step of a scan needs one sync
  Memory found_;
};

}  // namespace tenon::models
