// Writes a program as the kernel that it is:
//
//   ProgramBuilder k;
//   const Memory x = k.buffer(0, TENON_TYPE_F32);
//   const Memory y = k.buffer(1, TENON_TYPE_F32);
//   k.each([&](Term i) { y.store(i, x[i] * 2); });
#pragma once

#include <functional>

#include "tenon/sdk/program.hpp"

namespace tenon::sdk {

class ProgramBuilder;

/// A buffer, a shared array or a local one.
struct Memory {
  ProgramBuilder* builder = nullptr;
  Term id;

  Term operator[](Term offset) const;
  Term operator[](int64_t offset) const;
  void store(Term offset, Term value) const;
  void store(int64_t offset, Term value) const;
  /// `vector` is a local array of 2 or 4.
  void load_vector(Term offset, const Memory& vector) const;
  void store_vector(Term offset, const Memory& vector) const;
  /// `opcode` is one of the ATOMIC ones.
  Term atomic(TenonOpcode opcode, Term offset, Term value) const;
  Term tile(Term offset, Term stride) const;
};

/// Mistakes are found when the program's request is validated.
class ProgramBuilder : public ExpressionBuilder {
 public:
  using Block = std::function<void()>;
  using Body = std::function<void(Term)>;

  Term unit() { return make(TENON_IR_UNIT, TENON_TYPE_I32); }
  Term cube() { return make(TENON_IR_CUBE, TENON_TYPE_I64); }
  Term cube_size() { return make(TENON_IR_CUBE_SIZE, TENON_TYPE_I32); }
  Term cube_count() { return make(TENON_IR_CUBE_COUNT, TENON_TYPE_I64); }
  Term plane_width() { return make(TENON_IR_PLANE_WIDTH, TENON_TYPE_I32); }

  /// `number` counts the node's inputs, and then its outputs.
  Memory buffer(int64_t number, TenonType type) {
    return {this, make(TENON_IR_BUFFER, type, {}, number)};
  }
  Memory shared(TenonType type, int64_t length) {
    return {this, make(TENON_IR_SHARED, type, {}, length)};
  }
  Memory local(TenonType type, int64_t length = 1) {
    return {this, make(TENON_IR_LOCAL, type, {}, length)};
  }

  void when(Term condition, const Block& then, const Block& otherwise = {});
  void loop(Term start, Term end, Term step, const Body& body);
  /// From 0 in steps of 1.
  void loop(Term end, const Body& body) { loop(end.constant(0), end, end.constant(1), body); }
  void each(const Body& body);

  void sync(TenonScope scope) { make(TENON_IR_SYNC, TENON_TYPE_NONE, {}, scope); }
  void async_fence() { make(TENON_IR_ASYNC_FENCE, TENON_TYPE_NONE); }

  Term plane_sum(Term value) { return make(TENON_IR_PLANE_SUM, value.type(), {value}); }
  Term plane_maximum(Term value) { return make(TENON_IR_PLANE_MAXIMUM, value.type(), {value}); }
  /// With one `lane` for all units, it is a broadcast.
  Term plane_shuffle(Term value, Term lane) {
    return make(TENON_IR_PLANE_SHUFFLE, value.type(), {value, lane});
  }
  Term plane_ballot(Term condition) {
    return make(TENON_IR_PLANE_BALLOT, TENON_TYPE_I64, {condition});
  }

  Term matrix(MatrixShape shape) {
    return make(TENON_IR_MATRIX, TENON_TYPE_F32, {}, shape.m | shape.n << 16 | shape.k << 32);
  }
  void multiply(Term matrix, Term left, Term right) {
    make(TENON_IR_MATRIX_MULTIPLY, TENON_TYPE_NONE, {matrix, left, right});
  }
  void store(Term matrix, Term tile) {
    make(TENON_IR_MATRIX_STORE, TENON_TYPE_NONE, {matrix, tile});
  }

  /// `ray` is a local array of `kRayLength`.
  Term ray_query(Term scene, const Memory& ray) {
    return make(TENON_IR_RAY_QUERY, TENON_TYPE_I32, {scene, ray.id});
  }

  Term make(TenonOpcode opcode, TenonType type, std::initializer_list<Term> operands = {},
            int64_t immediate = 0);
  /// An equal earlier instruction may be out of sight, so none is shared.
  Term add(const Instruction& instruction) override { return append(instruction); }

  Expression program() const { return {instructions(), {}}; }
};

}  // namespace tenon::sdk
