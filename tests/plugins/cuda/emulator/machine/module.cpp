#include "machine/module.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "instructions/decode.hpp"

namespace tenon::emulator {
namespace {

std::optional<Slot> fixed_slot(std::string_view name) {
  static const std::unordered_map<std::string_view, Slot> vectors{
      {"%tid", kThreadIndex}, {"%ntid", kCtaSize}, {"%ctaid", kCtaIndex}, {"%nctaid", kGridSize}};
  static const std::unordered_map<std::string_view, Slot> scalars{
      {"_", kSink},
      {"%laneid", kLaneIndex},
      {"%warpid", kWarpIndex},
      {"%lanemask_lt", kLanesBelow},
      {"%lanemask_le", kLanesUpTo},
      {"%lanemask_gt", kLanesAbove},
      {"%lanemask_ge", kLanesFrom},
      {"%lanemask_eq", kLaneBit},
      {"%cluster_ctarank", kClusterRank},
      {"%cluster_ctaid.x", kClusterRank},
      {"%cluster_nctarank", kClusterSize},
      {"%cluster_nctaid.x", kClusterSize},
      {"%clusterid.x", kClusterIndex},
      {"%nclusterid.x", kClusterCount},
      {"%dynamic_smem_size", kDynamicSharedBytes}};
  if (const auto found = scalars.find(name); found != scalars.end()) {
    return found->second;
  }
  const auto found = vectors.find(name.substr(0, name.find('.')));
  const size_t axis = std::string_view("xyz").find(name.back());
  if (found != vectors.end() && axis != std::string_view::npos) {
    return found->second + static_cast<Slot>(axis);
  }
  return std::nullopt;
}

/// Turns the names and numbers of statements into slots. A label or a variable becomes a constant.
class Resolver {
 public:
  Resolver(Module& loaded, uint64_t globals) : module_(loaded), globals_(globals) {}

  Instruction instruction(const Statement& statement) {
    statement_ = &statement;
    Instruction resolved;
    resolved.line = statement.line;
    resolved.function = &module_.syntax.functions.at(statement.function);
    if (!statement.guard.name.empty()) {
      resolved.guard = operand(statement.guard).slot;
      resolved.guard_negated = statement.guard.negated;
    }
    for (const Term& term : statement.operands) {
      const auto callee = module_.syntax.functions.find(term.name);
      if (callee != module_.syntax.functions.end() && statement.opcode.starts_with("call")) {
        resolved.function = &callee->second;
        resolved.operands.emplace_back();
      } else {
        resolved.operands.push_back(operand(term));
      }
    }
    return resolved;
  }

 private:
  Operand operand(const Term& term) {
    Operand resolved;
    resolved.negated = term.negated;
    resolved.is_list = term.is_list;
    for (const Term& item : term.items) {
      resolved.items.push_back(slot(item, resolved));
    }
    resolved.slot = term.items.empty() || !term.is_list ? slot(term, resolved) : resolved.items[0];
    if (term.items.empty()) {
      resolved.items.push_back(resolved.slot);
    }
    return resolved;
  }

  Slot slot(const Term& term, Operand& whole) {
    if (term.is_double && statement_->opcode.ends_with(".f32")) {
      const auto narrowed = static_cast<float>(std::bit_cast<double>(term.number));
      return constant(std::bit_cast<uint32_t>(narrowed));
    }
    if (term.name.empty() || term.name == "WARP_SZ") {
      return constant(term.name.empty() ? term.number : kWarpSize);
    }
    const Symbol* symbol = find(term.name);
    if (symbol == nullptr) {
      if (const std::optional<Slot> fixed = fixed_slot(term.name)) {
        return *fixed;
      }
      fail(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the emulator does not know the name ", term.name);
    }
    if (symbol->kind == Symbol::kRegister) {
      whole.offset = term.number;
      const auto [entry, added] = registers_[symbol].try_emplace(term.name, module_.register_count);
      module_.register_count += added ? 1 : 0;
      return entry->second;
    }
    whole.variables.push_back(*symbol);
    if (symbol->kind == Symbol::kDynamicShared) {
      return constant(module_.syntax.dynamic_shared_address + term.number);
    }
    return constant((symbol->space == Space::kGlobal ? globals_ : 0) + symbol->offset +
                    term.number);
  }

  const Symbol* find(std::string_view name) const {
    const std::string_view family = name.substr(0, name.find_last_not_of("0123456789") + 1);
    for (const Scope* scope = statement_->scope; scope != nullptr; scope = scope->outer) {
      if (const auto found = scope->symbols.find(name); found != scope->symbols.end()) {
        return &found->second;
      }
      const auto found = scope->symbols.find(family);
      if (found != scope->symbols.end() && found->second.kind == Symbol::kRegister) {
        return &found->second;
      }
    }
    return nullptr;
  }

  Slot constant(uint64_t value) {
    const auto [entry, added] = constants_.try_emplace(value, module_.constants.size());
    if (added) {
      module_.constants.emplace_back().fill(value);
    }
    return ~entry->second;
  }

  Module& module_;
  uint64_t globals_;
  const Statement* statement_ = nullptr;
  std::unordered_map<const Symbol*, std::unordered_map<std::string_view, Slot>> registers_;
  std::unordered_map<uint64_t, Slot> constants_;
};

}  // namespace

Module::Module(std::string text, GlobalMemory& memory)
    : ptx(std::move(text)), syntax(parse(ptx)), memory_(memory) {
  if (const size_t bytes = syntax.globals.size(); bytes > 0) {
    globals_ = memory.allocate(bytes);
    std::memcpy(memory.at(globals_, bytes), syntax.globals.data(), bytes);
  }
  Resolver resolver(*this, globals_);
  instructions.reserve(syntax.statements.size());
  for (const Statement& statement : syntax.statements) {
    try {
      decode(statement.opcode, instructions.emplace_back(resolver.instruction(statement)));
    } catch (const Fault& fault) {
      defect = {fault.result, fault.message + ", at " + quote(statement.line)};
      break;
    }
  }
  syntax.statements = std::vector<Statement>();
  syntax.scopes.clear();
}

Module::~Module() { memory_.release(globals_); }

std::string Module::quote(int line) const {
  std::istringstream lines(ptx);
  std::string text;
  for (int passed = 0; passed < line; ++passed) {
    std::getline(lines, text);
  }
  text.erase(0, text.find_first_not_of(" \t"));
  std::ranges::replace(text, '\t', ' ');
  return "PTX line " + std::to_string(line) + ": " + text;
}

}  // namespace tenon::emulator
