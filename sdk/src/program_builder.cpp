#include "tenon/sdk/program_builder.hpp"

#include <algorithm>

namespace tenon::sdk {

Term ProgramBuilder::make(TenonOpcode opcode, TenonType type, std::initializer_list<Term> operands,
                          int64_t immediate) {
  Instruction instruction{.opcode = opcode, .type = type, .immediate = immediate};
  std::ranges::transform(operands, instruction.operands.begin(), &Term::index);
  return append(instruction);
}

void ProgramBuilder::when(Term condition, const Block& then, const Block& otherwise) {
  make(TENON_IR_IF, TENON_TYPE_NONE, {condition});
  then();
  if (otherwise) {
    make(TENON_IR_ELSE, TENON_TYPE_NONE);
    otherwise();
  }
  make(TENON_IR_END, TENON_TYPE_NONE);
}

void ProgramBuilder::loop(Term start, Term end, Term step, const Body& body) {
  body(make(TENON_IR_LOOP, start.type(), {start, end, step}));
  make(TENON_IR_END, TENON_TYPE_NONE);
}

void ProgramBuilder::each(const Body& body) {
  body(make(TENON_IR_EACH, TENON_TYPE_I64));
  make(TENON_IR_END, TENON_TYPE_NONE);
}

Term Memory::operator[](Term offset) const {
  return builder->make(TENON_IR_LOAD, compute_type(id.type()), {id, offset});
}

Term Memory::operator[](int64_t offset) const {
  return (*this)[builder->integer(offset, TENON_TYPE_I64)];
}

void Memory::store(Term offset, Term value) const {
  builder->make(TENON_IR_STORE, TENON_TYPE_NONE, {id, offset, value});
}

void Memory::store(int64_t offset, Term value) const {
  store(builder->integer(offset, TENON_TYPE_I64), value);
}

void Memory::load_vector(Term offset, const Memory& vector) const {
  builder->make(TENON_IR_LOAD_VECTOR, TENON_TYPE_NONE, {id, offset, vector.id});
}

void Memory::store_vector(Term offset, const Memory& vector) const {
  builder->make(TENON_IR_STORE_VECTOR, TENON_TYPE_NONE, {id, offset, vector.id});
}

Term Memory::atomic(TenonOpcode opcode, Term offset, Term value) const {
  return builder->make(opcode, TENON_TYPE_I32, {id, offset, value});
}

Term Memory::tile(Term offset, Term stride) const {
  return builder->make(TENON_IR_TILE, id.type(), {id, offset, stride});
}

}  // namespace tenon::sdk
