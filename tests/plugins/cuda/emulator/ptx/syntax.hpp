// A PTX module as it is written, with a place for each variable. Its views point into the text.
#pragma once

#include <deque>
#include <map>
#include <unordered_map>
#include <vector>

#include "ptx/types.hpp"

namespace tenon::emulator {

/// As on the hardware, no variable lies in the first KiB of shared memory's addresses.
constexpr uint32_t kFirstSharedAddress = 1024;

struct Symbol {
  enum Kind : uint8_t { kRegister, kLabel, kVariable, kDynamicShared };

  Kind kind = kRegister;
  Space space = Space::kGeneric;
  uint64_t offset = 0;  // a variable's place in its space, or the statement after a label
  uint32_t bytes = 0;
};

/// The names that one pair of braces declares. `%r<9>` is entered as `%r`.
struct Scope {
  const Scope* outer = nullptr;
  std::unordered_map<std::string_view, Symbol> symbols;
};

/// A name plus a number, either of which may be missing, or a list of terms.
struct Term {
  std::string_view name;
  uint64_t number = 0;
  bool is_double = false;   // the number holds the bits of an f64
  bool negated = false;     // `!p`
  bool is_list = false;     // `{a, b}`, `(a, b)` or `p|q`
  std::vector<Term> items;  // also the coordinates of `[map, {x, y}]`
};

struct Statement {
  int line = 0;
  const Scope* scope = nullptr;
  std::string_view function;
  Term guard;
  std::string_view opcode;
  std::vector<Term> operands;
};

/// A kernel's parameters lie in parameter space. Those of other functions lie in local memory,
/// where each function has one fixed frame.
struct Function {
  bool is_kernel = false;
  bool is_defined = false;
  uint32_t first_statement = 0;
  uint32_t return_address = 0;  // its place in local memory
  std::vector<Symbol> parameters;
  std::vector<Symbol> results;
  uint32_t parameter_bytes = 0;
  uint32_t most_threads = 1024;
  uint32_t cluster_size = 1;
};

struct Syntax {
  std::deque<Scope> scopes;
  std::vector<Statement> statements;
  std::map<std::string_view, Function> functions;
  std::vector<uint8_t> globals;  // the initial bytes of `.global` and `.const` variables
  uint32_t local_bytes = 0;
  uint32_t dynamic_shared_address = kFirstSharedAddress;  // after the static variables
};

/// Throws CUDA_ERROR_INVALID_PTX.
Syntax parse(std::string_view text);

}  // namespace tenon::emulator
