// PROGRAM: grids, control flow, memory, and each sync scope.
#include "cases/programs.hpp"

namespace tenon::conformance {
namespace {

/// It adds to its output, so an element that is taken twice shows.
void accumulate(Problem& p, TenonType type, const Grid& grid) {
  p.input(type, {grid.count}, integers(-50, 50));
  p.input(type, {grid.count}, integers(-50, 50));
  program(
      p, 1, grid,
      [](ProgramBuilder& k, const Buffers& b) {
        k.each([&](Term i) { b[1].store(i, b[1][i] + b[0][i]); });
      },
      each_element([](auto all, int64_t i) {
        return Number::whole(std::llrint((*all[0])[i].value + (*all[1])[i].value));
      }));
}

void count_cubes(Problem& p, const Grid& grid, int64_t cubes) {
  p.input(kI64, {cubes + 1}, constant(-1));
  program(
      p, 0, grid,
      [](ProgramBuilder& k, const Buffers& b) {
        k.when(equal(k.unit(), k.cube_size() - 1), [&] { b[0].store(k.cube(), k.cube_count()); });
      },
      each_element([=](auto, int64_t i) { return Number::whole(i < cubes ? cubes : -1); }));
}

/// The sum of a stretch of the Collatz sequence from each input, by way of local arrays.
void loops_and_branches(Problem& p) {
  p.input(kI32, {700}, integers(1, 60));
  p.output(kI32, {700});
  const auto write = [](ProgramBuilder& k, const Buffers& b) {
    const Memory state = k.local(kI32, 2);
    const Memory trail = k.local(kI32, 4);
    k.each([&](Term i) {
      state.store(0, b[0][i]);
      state.store(1, k.integer(0));
      k.loop(b[0][i] % 3, k.integer(40), k.integer(2), [&](Term turn) {
        k.when(
            equal(state[0] & 1, 0), [&] { state.store(0, state[0] >> 1); },
            [&] { k.when(state[0] > 1, [&] { state.store(0, state[0] * 3 + 1); }); });
        trail.store(turn / 2 % 4, state[0]);
        state.store(1, state[1] + trail[turn / 2 % 4]);
      });
      b[1].store(i, state[1]);
    });
  };
  program(p, 1, {700}, write, each_element([](auto all, int64_t i) {
            int64_t value = (*all[0])[i].integer;
            int64_t sum = 0;
            for (int64_t turn = value % 3; turn < 40; turn += 2) {
              sum += value = value % 2 == 0 ? value / 2 : value > 1 ? value * 3 + 1 : value;
            }
            return Number::whole(sum);
          }));
}

/// The last three digits in a base, of each index and of each input. Compilers rewrite a division
/// by a constant, and one that is repeated is how an index becomes coordinates.
void digits(Problem& p, TenonType type, int64_t base, int64_t largest) {
  constexpr int64_t kCount = 400;
  p.input(type, {kCount}, integers(-largest, largest));
  p.output(type, {6 * kCount});
  const auto write = [=](ProgramBuilder& k, const Buffers& b) {
    k.each([&](Term i) {
      double place = 0;
      for (Term rest : {cast(i, type), b[0][i]}) {
        for (int digit = 0; digit < 3; ++digit) {
          b[1].store(i * 6 + place++, rest % k.integer(base, type));
          rest = rest / k.integer(base, type);
        }
      }
    });
  };
  program(p, 1, {kCount}, write, each_element([=](auto all, int64_t i) {
            int64_t rest = i % 6 < 3 ? i / 6 : (*all[0])[i / 6].integer;
            for (int64_t digit = 0; digit < i % 3; ++digit) {
              rest /= base;
            }
            return Number::whole(rest % base);
          }));
}

/// Reverses each vector, by way of shared memory.
void vectors(Problem& p, TenonType type, int64_t width, View view) {
  p.input(type, {128 * width}, integers(-99, 99), view);
  p.output(type, {128 * width}, view);
  const auto write = [=](ProgramBuilder& k, const Buffers& b) {
    const Memory staged = k.shared(type, 64 * width);
    const Memory vector = k.local(sdk::compute_type(type), width);
    const Term first = global_unit(k) * static_cast<double>(width);
    const Term own = k.unit() * static_cast<double>(width);
    b[0].load_vector(first, vector);
    staged.store_vector(own, vector);
    k.loop(k.integer(width), [&](Term lane) {
      vector.store(lane, staged[own + static_cast<double>(width - 1) - lane]);
    });
    b[1].store_vector(first, vector);
  };
  program(p, 1, {128, {64, 1, 1}}, write,
          each_element([=](auto all, int64_t i) { return (*all[0])[i ^ (width - 1)]; }));
}

/// In each of many rounds, every unit takes the value of another one of its scope, and adds 1.
/// Units dawdle unevenly first, so that one which does not wait runs ahead.
void pass_messages(Problem& p, TenonScope scope, int64_t cube_size, bool through_buffer) {
  constexpr int kRounds = 33;
  const int64_t count = 8 * cube_size;
  p.input(kI32, {count}, integers(0, 1 << 20));
  p.input(kI32, {count}, constant(0));
  p.output(kI32, {count});
  const auto write = [=](ProgramBuilder& k, const Buffers& b) {
    const Memory mail = through_buffer ? b[1] : k.shared(kI32, cube_size);
    const Memory held = k.local(kI32, 2);
    const Term own = through_buffer ? global_unit(k) : cast(k.unit(), kI64);
    const Term partner =
        own ^ cast(scope == TENON_SCOPE_PLANE ? k.plane_width() - 1 : k.cube_size() - 1, kI64);
    held.store(0, b[0][global_unit(k)]);
    k.loop(k.integer(kRounds + 1), [&](Term round) {
      k.loop((k.unit() / 16 + round) % 4 * 5,
             [&](Term) { held.store(1, held[1] * 31 + b[0][global_unit(k)]); });
      // The dawdling is kept from the optimizer by a result that it does not reach.
      mail.store(own, held[0] + select(equal(held[1], INT32_MIN + 1), round, k.integer(0)));
      k.async_fence();
      k.sync(scope);
      held.store(0, mail[partner] + 1);
      k.sync(scope);
    });
    mail.store(own, k.integer(0));
    b[2].store(global_unit(k), held[0]);
  };
  // After an even number of exchanges each value is home again, whatever the plane's width.
  program(p, 1, {count, {cube_size, 1, 1}}, write, each_element([](auto all, int64_t i) {
            return Number::whole((*all[0])[i].integer + kRounds + 1);
          }));
}

/// Each result is checked in the kernel against a loop over the plane's inputs, as the width is the
/// device's to choose. A right one leaves the unit's input.
void across_planes(Problem& p, TenonOpcode opcode, TenonType type, int64_t cube_size) {
  p.input(type, {2 * cube_size}, integers(-99, 99));
  p.output(type, {2 * cube_size});
  const auto write = [=](ProgramBuilder& k, const Buffers& b) {
    const bool votes = opcode == TENON_IR_PLANE_BALLOT;
    const Memory due = k.local(votes ? kI64 : type);
    const Term own = global_unit(k);
    const Term width = cast(k.plane_width(), kI64);
    const Term first = own - own % width;
    const Term x = b[0][own];
    const Term source = k.unit() * 5 + 3;
    if (opcode == TENON_IR_PLANE_MAXIMUM || opcode == TENON_IR_PLANE_SHUFFLE) {
      due.store(0, b[0][first + cast(source, kI64) % width]);
    }
    k.loop(width, [&](Term lane) {
      const Term other = b[0][first + lane];
      due.store(0, votes                              ? due[0] | cast(other > 0, kI64) << lane
                   : opcode == TENON_IR_PLANE_SUM     ? due[0] + other
                   : opcode == TENON_IR_PLANE_MAXIMUM ? maximum(due[0], other)
                                                      : due[0]);
    });
    const Term got = votes                              ? k.plane_ballot(x > 0)
                     : opcode == TENON_IR_PLANE_SUM     ? k.plane_sum(x)
                     : opcode == TENON_IR_PLANE_MAXIMUM ? k.plane_maximum(x)
                                                        : k.plane_shuffle(x, source);
    b[1].store(own, select(equal(got, due[0]), x, x + 1000));
  };
  program(p, 1, {2 * cube_size, {cube_size, 1, 1}}, write,
          each_element([](auto all, int64_t i) { return (*all[0])[i]; }));
}

void add_scope_cases(Catalog& catalog) {
  const auto claims = [](uint64_t feature) {
    return [=](const TenonDeviceInfo& info) { return (info.features & feature) != 0; };
  };
  for (const int64_t cube_size : {2, 32, 64, 256}) {
    for (const auto& [each, name] : {std::pair(TENON_SCOPE_PLANE, "plane"),
                                     {TENON_SCOPE_CUBE, "cube"},
                                     {TENON_SCOPE_DEVICE, "device"}}) {
      for (const bool through_buffer : {false, true}) {
        catalog.problem(
            Profile::Programs,
            text("program/sync/", name, through_buffer ? "/buffer/" : "/shared/", cube_size),
            [=, scope = each](Problem& p) { pass_messages(p, scope, cube_size, through_buffer); },
            claims(TENON_FEATURE_ASYNC_PROXY));
      }
    }
    for (const auto& [each, name] : {std::pair(TENON_IR_PLANE_SUM, "sum"),
                                     {TENON_IR_PLANE_MAXIMUM, "maximum"},
                                     {TENON_IR_PLANE_SHUFFLE, "shuffle"},
                                     {TENON_IR_PLANE_BALLOT, "ballot"}}) {
      for (const TenonType type : {kF32, kI32}) {
        catalog.problem(
            Profile::Programs, text("program/plane/", name, "/", type_name(type), "/", cube_size),
            [=, opcode = each](Problem& p) { across_planes(p, opcode, type, cube_size); },
            claims(TENON_FEATURE_PLANES));
      }
    }
  }
}

}  // namespace

void add_program_cases(Catalog& catalog) {
  const auto add = [&](const std::string& name, const std::function<void(Problem&)>& build) {
    catalog.problem(Profile::Programs, "program/" + name, build);
  };
  for (const int64_t count : {0, 1, 513, 20011}) {
    add(text("each/", count), [=](Problem& p) { accumulate(p, kF32, {count}); });
  }
  for (const TenonType type : {kF16, kBf16, kI32, kI64}) {
    add(text("each/", type_name(type)),
        [=](Problem& p) { accumulate(p, type, {1031, {128, 2, 4}}); });
  }
  add("each/symbolic",
      [](Problem& p) { accumulate(p, kF32, {p.symbol({0, 5000}, {4097, 0, 63})}); });
  for (int64_t size = 1; size <= 1024; size *= 2) {
    catalog.problem(
        size <= 256 ? Profile::Programs : Profile::Optional, text("program/cube_size/", size),
        [=](Problem& p) { accumulate(p, kI32, {2500, {size, 2, 2}}); },
        [=](const TenonDeviceInfo& info) { return info.max_cube_size_x >= size; });
  }
  add("grid/covers_the_tail", [](Problem& p) { count_cubes(p, {513, {64, 2, 4}}, 2); });
  add("grid/at_least_one_cube", [](Problem& p) { count_cubes(p, {0, {64, 1, 1}}, 1); });
  add("grid/past_65535_cubes", [](Problem& p) { count_cubes(p, {70001, {1, 1, 1}}, 70001); });
  add("loops_and_branches", loops_and_branches);
  for (const int64_t base : {3, 4, 5, -7, 100}) {
    add(text("digits/i32/", base), [=](Problem& p) { digits(p, kI32, base, INT32_MAX); });
    add(text("digits/i64/", base), [=](Problem& p) { digits(p, kI64, base, int64_t{1} << 50); });
  }
  for (const TenonType type : {kF32, kF16, kI64}) {
    for (const View view : {View::Dense, View::Misaligned}) {
      for (const int64_t width : {2, 4}) {
        add(text("vectors/", type_name(type), "x", width, "/", name_of(view)),
            [=](Problem& p) { vectors(p, type, width, view); });
      }
    }
  }
  add_scope_cases(catalog);
}

}  // namespace tenon::conformance
