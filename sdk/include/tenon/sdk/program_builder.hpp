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

/// A buffer, a shared array or a local one.
struct Memory {
  Term id;

  Term operator[](Term offset) const {
    return id.builder->make(TENON_IR_LOAD, compute_type(id.type()), {id, offset});
  }
  Term operator[](int64_t offset) const { return (*this)[index(offset)]; }
  void store(Term offset, Term value) const {
    id.builder->make(TENON_IR_STORE, TENON_TYPE_NONE, {id, offset, value});
  }
  void store(int64_t offset, Term value) const { store(index(offset), value); }
  /// `vector` is a local array of 2 or 4.
  void load_vector(Term offset, const Memory& vector) const {
    id.builder->make(TENON_IR_LOAD_VECTOR, TENON_TYPE_NONE, {id, offset, vector.id});
  }
  void store_vector(Term offset, const Memory& vector) const {
    id.builder->make(TENON_IR_STORE_VECTOR, TENON_TYPE_NONE, {id, offset, vector.id});
  }
  /// `opcode` is one of the ATOMIC ones.
  Term atomic(TenonOpcode opcode, Term offset, Term value) const {
    return id.builder->make(opcode, TENON_TYPE_I32, {id, offset, value});
  }
  Term tile(Term offset, Term stride) const {
    return id.builder->make(TENON_IR_TILE, id.type(), {id, offset, stride});
  }

 private:
  Term index(int64_t offset) const { return id.builder->integer(offset, TENON_TYPE_I64); }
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
    return {make(TENON_IR_BUFFER, type, {}, number)};
  }
  Memory shared(TenonType type, int64_t length) {
    return {make(TENON_IR_SHARED, type, {}, length)};
  }
  Memory local(TenonType type, int64_t length = 1) {
    return {make(TENON_IR_LOCAL, type, {}, length)};
  }

  void when(Term condition, const Block& then, const Block& otherwise = {}) {
    make(TENON_IR_IF, TENON_TYPE_NONE, {condition});
    then();
    if (otherwise) {
      make(TENON_IR_ELSE, TENON_TYPE_NONE);
      otherwise();
    }
    make(TENON_IR_END, TENON_TYPE_NONE);
  }
  void loop(Term start, Term end, Term step, const Body& body) {
    body(make(TENON_IR_LOOP, start.type(), {start, end, step}));
    make(TENON_IR_END, TENON_TYPE_NONE);
  }
  /// From 0 in steps of 1.
  void loop(Term end, const Body& body) { loop(end.constant(0), end, end.constant(1), body); }
  void each(const Body& body) {
    body(make(TENON_IR_EACH, TENON_TYPE_I64));
    make(TENON_IR_END, TENON_TYPE_NONE);
  }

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

  /// An equal earlier instruction may be out of sight, so none is shared.
  Term add(const Instruction& instruction) override { return append(instruction); }

  Expression program() const { return {instructions(), {}}; }
};

}  // namespace tenon::sdk
