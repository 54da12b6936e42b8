#include "tenon/sdk/interpreter.hpp"

#include <algorithm>
#include <atomic>

#include "tenon/sdk/evaluate.hpp"

namespace tenon::sdk {
namespace {

constexpr int64_t kPlaneWidth = 32;

bool makes_units_meet(const Instruction& instruction) {
  return (instruction.opcode == TENON_IR_SYNC && instruction.immediate > TENON_SCOPE_UNIT) ||
         instruction.opcode >= TENON_IR_PLANE_SUM;
}

int32_t update(TenonOpcode opcode, int32_t& place, int32_t value) {
  const std::atomic_ref<int32_t> cell(place);
  if (opcode == TENON_IR_ATOMIC_ADD) {
    return cell.fetch_add(value, std::memory_order_relaxed);
  }
  int32_t old = cell.load(std::memory_order_relaxed);
  while (!cell.compare_exchange_weak(
      old, opcode == TENON_IR_ATOMIC_MAXIMUM ? std::max(old, value) : value,
      std::memory_order_relaxed)) {
  }
  return old;
}

}  // namespace

/// One cube as it runs. The workspace holds the shared arrays, and then for each unit a word for
/// each instruction's result, followed by its local arrays.
class Interpreter::Cube {
 public:
  Cube(const Interpreter& program, const Launch& launch, int64_t number, Scalar* workspace)
      : program_(program), launch_(launch), number_(number), workspace_(workspace) {}

  void run() {
    std::fill_n(registers(0), size_ * program_.unit_words_, Scalar{});
    for (int64_t start = 0; start < std::ssize(all_);) {
      int64_t stop = 0;
      for (int64_t unit = 0; unit < size_; ++unit) {
        for (stop = start; stop < std::ssize(all_) && !makes_units_meet(all_[stop]);) {
          stop = step(unit, stop);
        }
      }
      if (stop < std::ssize(all_)) {
        meet(stop);
      }
      start = stop + 1;
    }
  }

 private:
  Scalar* registers(int64_t unit) const {
    return workspace_ + program_.shared_words_ + unit * program_.unit_words_;
  }

  /// Null outside the memory.
  std::byte* element(int64_t unit, int32_t memory, int64_t offset) const {
    const Instruction& declared = all_[memory];
    Scalar* storage = declared.opcode == TENON_IR_SHARED ? workspace_ : registers(unit);
    const Buffer buffer =
        declared.opcode == TENON_IR_BUFFER
            ? launch_.buffers[declared.immediate]
            : Buffer{reinterpret_cast<std::byte*>(storage + program_.links_[memory]), 0,
                     declared.immediate};
    return offset >= buffer.first && offset < buffer.end
               ? buffer.origin + offset * type_bytes(declared.type)
               : nullptr;
  }

  Scalar load(int64_t unit, int32_t memory, int64_t offset) const {
    const std::byte* place = element(unit, memory, offset);
    return place != nullptr ? load_element(all_[memory].type, place) : Scalar{};
  }

  void store(int64_t unit, int32_t memory, int64_t offset, Scalar value) const {
    if (std::byte* place = element(unit, memory, offset)) {
      store_element(all_[memory].type, place, value);
    }
  }

  /// The element that a unit takes after `previous`, or its first; the count if it has no more.
  int64_t next_element(int64_t unit, std::optional<int64_t> previous) const {
    const auto [cube_size, items, width] = program_.schedule_;
    const int64_t first = number_ * cube_size * items * width;
    int64_t next = previous ? *previous + 1 : first + unit * width;
    next += previous && next % width == 0 ? (cube_size - 1) * width : 0;
    return next < first + cube_size * items * width ? next : count();
  }
  int64_t count() const { return program_.count_.at(launch_.symbols); }

  /// Enters a block's next round, or leaves it. Returns the next instruction.
  int64_t repeat(int64_t unit, int64_t start, bool first) const {
    const Instruction& block = all_[start];
    Scalar* values = registers(unit);
    int64_t& index = values[start].bits;
    int64_t end = count();
    if (block.opcode == TENON_IR_LOOP) {
      index = first ? values[block.operands[0]].bits : index + values[block.operands[2]].bits;
      end = values[block.operands[1]].bits;
    } else {
      index = next_element(unit, first ? std::nullopt : std::optional(index));
    }
    return (index < end ? start : program_.links_[start]) + 1;
  }

  Scalar result_of(int64_t unit, const Instruction& now) const {
    const Scalar* values = registers(unit);
    const auto [a, b, c, unused] = now.operands;
    switch (now.opcode) {
      case TENON_IR_CONSTANT:
        return {now.immediate};
      case TENON_IR_SYMBOL:
        return {launch_.symbols[now.immediate]};
      case TENON_IR_UNIT:
        return {unit};
      case TENON_IR_CUBE:
        return {number_};
      case TENON_IR_CUBE_SIZE:
        return {size_};
      case TENON_IR_CUBE_COUNT:
        return {program_.cubes(launch_.symbols)};
      case TENON_IR_PLANE_WIDTH:
        return {width_};
      case TENON_IR_LOAD:
        return load(unit, a, values[b].bits);
      case TENON_IR_ATOMIC_ADD:
      case TENON_IR_ATOMIC_MAXIMUM:
      case TENON_IR_ATOMIC_EXCHANGE: {
        auto* place = reinterpret_cast<int32_t*>(element(unit, a, values[b].bits));
        return {place != nullptr ? update(now.opcode, *place, static_cast<int32_t>(values[c].bits))
                                 : 0};
      }
      default:
        return is_program_opcode(now.opcode)
                   ? Scalar{}
                   : compute(now, all_[a].type, values[a], values[std::max(b, 0)],
                             values[std::max(c, 0)]);
    }
  }

  /// Returns the next instruction.
  int64_t step(int64_t unit, int64_t at) const {
    const Instruction& now = all_[at];
    const int64_t link = program_.links_[at];
    Scalar* values = registers(unit);
    const auto [a, b, c, unused] = now.operands;
    switch (now.opcode) {
      case TENON_IR_IF:
        return (values[a].bits != 0 ? at : link) + 1;
      case TENON_IR_ELSE:
        return link + 1;
      case TENON_IR_LOOP:
      case TENON_IR_EACH:
        return repeat(unit, at, true);
      case TENON_IR_END:
        return all_[link].opcode >= TENON_IR_LOOP ? repeat(unit, link, false) : at + 1;
      case TENON_IR_STORE:
        store(unit, a, values[b].bits, values[c]);
        break;
      case TENON_IR_LOAD_VECTOR:
      case TENON_IR_STORE_VECTOR:
        for (int64_t lane = 0; lane < all_[c].immediate; ++lane) {
          if (now.opcode == TENON_IR_LOAD_VECTOR) {
            store(unit, c, lane, load(unit, a, values[b].bits + lane));
          } else {
            store(unit, a, values[b].bits + lane, load(unit, c, lane));
          }
        }
        break;
      default:
        values[at] = result_of(unit, now);
    }
    return at + 1;
  }

  void meet(int64_t at) const {
    const Instruction& now = all_[at];
    if (now.opcode == TENON_IR_SYNC) {
      // A cube's units share one thread, so only other cubes need a fence.
      if (now.immediate == TENON_SCOPE_DEVICE) {
        std::atomic_thread_fence(std::memory_order_seq_cst);
      }
      return;
    }
    const Instruction merge{now.opcode == TENON_IR_PLANE_SUM ? TENON_IR_ADD : TENON_IR_MAXIMUM,
                            now.type};
    for (int64_t first = 0; first < size_; first += width_) {
      const auto of_lane = [&](int64_t lane) { return registers(first + lane)[now.operands[0]]; };
      Scalar whole = of_lane(0);
      for (int64_t lane = 1; lane < width_; ++lane) {
        whole = now.opcode == TENON_IR_PLANE_BALLOT
                    ? Scalar{whole.bits | of_lane(lane).bits << lane}
                    : compute(merge, now.type, whole, of_lane(lane), {});
      }
      for (int64_t unit = first; unit < first + width_; ++unit) {
        Scalar* values = registers(unit);
        values[at] = now.opcode == TENON_IR_PLANE_SHUFFLE
                         ? of_lane(values[now.operands[1]].bits & (width_ - 1))
                         : whole;
      }
    }
  }

  const Interpreter& program_;
  std::span<const Instruction> all_ = program_.instructions_;
  const Launch& launch_;
  int64_t number_;
  Scalar* workspace_;
  int64_t size_ = program_.schedule_.cube_size;
  int64_t width_ = std::min(size_, kPlaneWidth);
};

Interpreter::Interpreter(const Node& program, CubeSchedule schedule)
    : instructions_(program.expression.instructions),
      count_(count_of(program)),
      schedule_(schedule),
      links_(instructions_.size()),
      unit_words_(std::ssize(instructions_)) {
  std::vector<int64_t> open;
  for (int64_t at = 0; at < std::ssize(instructions_); ++at) {
    const Instruction& now = instructions_[at];
    if (now.opcode == TENON_IR_SHARED || now.opcode == TENON_IR_LOCAL) {
      int64_t& words = now.opcode == TENON_IR_SHARED ? shared_words_ : unit_words_;
      links_[at] = words;
      words += divide_up(now.immediate * type_bytes(now.type), sizeof(Scalar));
    }
    if (now.opcode == TENON_IR_ELSE || now.opcode == TENON_IR_END) {
      links_[open.back()] = at;
      links_[at] = open.back();
      open.pop_back();
    }
    if (now.opcode >= TENON_IR_IF && now.opcode <= TENON_IR_EACH) {
      open.push_back(at);
    }
  }
}

void Interpreter::run(const Launch& launch, int64_t cube, Scalar* workspace) const {
  Cube(*this, launch, cube, workspace).run();
}

void Interpreter::describe(TenonDeviceInfo& device) {
  device.features |= TENON_FEATURE_ATOMICS | TENON_FEATURE_DEVICE_MEMORY_SCOPE;
  device.shared_memory_bytes = 1 << 20;
  device.max_cube_size_x = 1024;
  device.max_units_per_cube = 1024;
  std::ranges::fill(device.max_cubes, INT32_MAX);
}

}  // namespace tenon::sdk
