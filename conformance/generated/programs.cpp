// Random PROGRAMs: nested loops and branches over a local array of integers.
#include "cases/programs.hpp"

#include "generated/subjects.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kCells = 4;

/// What a statement sees, in the program and on the host: an input element, and the innermost
/// loop's counter.
struct Scope {
  ProgramBuilder& k;
  Memory cells;
  Term x;
  Term counter;
};
struct HostScope {
  std::array<uint64_t, kCells>& cells;
  int64_t x;
  int64_t counter;
};

struct Statement {
  std::function<void(const Scope&)> emit;
  std::function<void(const HostScope&)> run;
};

/// A constant, or that plus a little that depends on the input.
struct LoopBound {
  int64_t constant;
  bool varies;

  Term term(const Scope& s, TenonType type) const {
    const Term fixed = s.k.integer(constant, type);
    return varies ? fixed + cast(s.x & 3, type) : fixed;
  }
  int64_t value(const HostScope& s) const { return constant + (varies ? s.x & 3 : 0); }
};

Statement any_block(const Choices& block, int depth, bool brief);

Statement update(const Choices& own) {
  const int64_t fixed = own.below("cell", kCells);
  const bool varies = own.chance("cell_varies", 3);
  return {[=](const Scope& s) {
            const Term cell = varies ? s.counter & (kCells - 1) : s.k.integer(fixed, kI64);
            s.cells.store(cell, s.cells[cell] * 3 + s.cells[0] + s.counter + s.x);
          },
          [=](const HostScope& s) {
            uint64_t& cell = s.cells[varies ? s.counter & (kCells - 1) : fixed];
            cell = cell * 3 + s.cells[0] + static_cast<uint64_t>(s.counter + s.x);
          }};
}

Statement branch(const Choices& own, int depth, bool brief) {
  const auto mask = own.among<int64_t>("mask", {1, 3, 0, 64});
  const Statement then = any_block(own.within("then"), depth, brief);
  const bool has_else = own.chance("has_else");
  const Statement otherwise = has_else ? any_block(own.within("else"), depth, brief) : Statement{};
  return {[=](const Scope& s) {
            s.k.when(
                equal((s.x + s.counter) & static_cast<double>(mask), 0), [&] { then.emit(s); },
                has_else ? [&] { otherwise.emit(s); } : ProgramBuilder::Block());
          },
          [=](const HostScope& s) {
            if (((s.x + s.counter) & mask) == 0) {
              then.run(s);
            } else if (has_else) {
              otherwise.run(s);
            }
          }};
}

Statement loop(const Choices& own, int depth, bool brief) {
  const TenonType type = own.among<TenonType>("type", {kI32, kI64});
  const int64_t first =
      own.mostly_first<int64_t>("start", {0, 1, -5, type == kI64 ? int64_t{1} << 32 : 1 << 30});
  const int64_t length = own.size("length", brief        ? 3
                                            : depth == 1 ? 130
                                                         : 9) -
                         (own.chance("empty", 8) ? 9 : 0);
  const LoopBound start{first, own.chance("start_varies", 4)};
  const LoopBound end{first + length, own.chance("end_varies", 3)};
  const LoopBound step{own.among<int64_t>("step", {1, 2, 3, 4, 7, 16}),
                       own.chance("step_varies", 4)};
  const Statement body = any_block(own.within("body"), depth, brief);
  return {[=](const Scope& s) {
            const std::array bounds{start.term(s, type), end.term(s, type), step.term(s, type)};
            s.k.loop(bounds[0], bounds[1], bounds[2],
                     [&](Term i) { body.emit({s.k, s.cells, s.x, cast(i, kI64)}); });
          },
          [=](const HostScope& s) {
            for (int64_t i = start.value(s); i < end.value(s); i += step.value(s)) {
              body.run({s.cells, s.x, i});
            }
          }};
}

Statement any_block(const Choices& block, int depth, bool brief) {
  std::vector<Statement> all(block.size("statements", 2));
  for (size_t i = 0; i < all.size(); ++i) {
    const Choices own = block.within(text("s", i));
    const int64_t kind = depth < 2 ? own.below("kind", 4) : 0;
    all[i] = kind == 0   ? update(own)
             : kind == 1 ? branch(own, depth + 1, brief)
                         : loop(own, depth + 1, brief);
  }
  return {[=](const Scope& s) {
            std::ranges::for_each(all, [&](const Statement& each) { each.emit(s); });
          },
          [=](const HostScope& s) {
            std::ranges::for_each(all, [&](const Statement& each) { each.run(s); });
          }};
}

}  // namespace

void subject::program_over_elements(Draft& d) {
  const sdk::Dim count = d.dim("count");
  const auto axis = [&](const char* name, const std::vector<int64_t>& values) {
    return d.choices.mostly_first(name, values);
  };
  const Grid grid{count,
                  {axis("cube_size", {0, 1, 2, 16, 32, 64, 128}), axis("items", {0, 1, 2, 4, 8}),
                   axis("vector_width", {0, 1, 2, 4})}};
  const Statement body = any_block(d.choices.within("body"), 0, d.size("count") > 300);
  d.input("x", d.index_type("x"), {count}, integers(-999, 999));
  d.p[0].strides = {1};
  d.p.input(kI64, {count}, integers(-999, 999));
  program(
      d.p, 1, grid,
      [=](ProgramBuilder& k, const Buffers& b) {
        const Memory cells = k.local(kI64, kCells);
        k.each([&](Term i) {
          for (int64_t cell = 0; cell < kCells; ++cell) {
            cells.store(cell, i);
          }
          body.emit({k, cells, cast(b[0][i], kI64), i});
          b[1].store(i, b[1][i] + cells[0] + cells[1] * 3 + cells[2] * 5 + cells[3] * 7);
        });
      },
      each_element([=](auto all, int64_t i) {
        std::array<uint64_t, kCells> cells{};
        cells.fill(i);
        body.run({cells, (*all[0])[i].integer, i});
        const uint64_t sum = cells[0] + cells[1] * 3 + cells[2] * 5 + cells[3] * 7;
        return Number::whole(
            static_cast<int64_t>(sum + static_cast<uint64_t>((*all[1])[i].integer)));
      }));
}

}  // namespace tenon::conformance
