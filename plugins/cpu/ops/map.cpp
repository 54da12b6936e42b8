#include <cstring>

#include "ops/stages.hpp"

namespace tenon::cpu {
namespace {

void fill_coordinates(const sdk::Geometry& geometry, int64_t axis, Range elements,
                      int64_t* target) {
  int64_t inner = 1;
  for (int64_t later = axis + 1; later < geometry.rank; ++later) {
    inner *= geometry.shape[later];
  }
  int64_t coordinate = elements.first / inner % geometry.shape[axis];
  int64_t repeats = inner - elements.first % inner;
  for (int64_t i = 0; i < elements.count; ++i) {
    target[i] = coordinate;
    if (--repeats == 0) {
      repeats = inner;
      coordinate = coordinate + 1 == geometry.shape[axis] ? 0 : coordinate + 1;
    }
  }
}

/// Inputs that repeat, which are read once for many tiles.
class Repeats {
 public:
  Repeats(const Frame& frame, const sdk::Node& map, int64_t tiles)
      : count_(tiles > 1 ? std::min(map.inputs.size(), kept_.size()) : 0) {
    int64_t used = 0;
    for (size_t i = 0; i < count_; ++i) {
      const View& view = frame[map.inputs[i]];
      const int64_t words = sdk::round_up(view.period() + kTile, kPanel);
      kept_[i] = {&words_[used], 0};
      if (view.period() > 0 && view.period() * 2 <= tiles * kTile &&
          view.storage().lane_bytes == 4 && !view.storage().value.internal() &&
          used + words < std::ssize(words_)) {
        view.read({0, std::min(words, view.geometry().count())}, &words_[used]);
        kept_[i].period = view.period();
        used += words;
      }
    }
  }

  /// Null for an input that is not kept.
  const void* find(size_t input, Range tile) const {
    return input < count_ && kept_[input].period > 0
               ? kept_[input].words + tile.first % kept_[input].period
               : nullptr;
  }

 private:
  struct Kept {
    const float* words;
    int64_t period;
  };

  alignas(64) std::array<float, 8 * kTile> words_;
  std::array<Kept, 8> kept_;
  size_t count_;
};

class Map : public Operation {
 public:
  using Operation::Operation;

  void run(const Frame& frame) const override {
    const View& output = frame[node().outputs[0]];
    if (std::ranges::none_of(frame.views, &View::scattered) || output.geometry().rank < 2) {
      frame.for_ranges(output.geometry().count(), kTaskElements,
                       [&](Range elements, int) { stage_.run(frame, elements); });
      return;
    }
    const int64_t length = output.size(-1);
    const int64_t across = sdk::divide_up(length, kSquare);
    frame.pool.run(sdk::divide_up(output.rows(), kSquare) * across, [&](int64_t task, int) {
      const Range rows = Range{0, output.rows()}.piece(task / across, kSquare);
      for (int64_t row = rows.first; row < rows.end(); ++row) {
        stage_.run(frame, Range{row * length, length}.piece(task % across, kSquare));
      }
    });
  }

 private:
  MapStage stage_{machine.tier, node()};
};

}  // namespace

void MapStage::run(const Frame& frame, Range elements, std::span<const Passed> inputs,
                   Passed kept) const {
  const Repeats repeats(frame, node_, sdk::divide_up(elements.count, kTile));
  for_pieces(elements, program_.tile(), [&](Range tile) {
    const auto lanes_of = [&](const Passed& passed) {
      return static_cast<std::byte*>(passed.lanes) +
             (tile.first - elements.first) * frame[passed.value].storage().lane_bytes;
    };
    const auto fetch = [&](const sdk::Instruction& source, const void*,
                           void* buffer) -> const void* {
      if (source.opcode == TENON_IR_INPUT) {
        const int32_t input = node_.inputs[source.immediate];
        const auto passed = std::ranges::find(inputs, input, &Passed::value);
        const void* held =
            passed != inputs.end() ? lanes_of(*passed) : repeats.find(source.immediate, tile);
        return held != nullptr ? held : frame[input].borrow(tile, buffer);
      }
      auto* integers = static_cast<int64_t*>(buffer);
      if (source.opcode == TENON_IR_SYMBOL) {
        std::fill_n(integers, tile.count, frame.symbols[source.immediate]);
      } else {
        fill_coordinates(frame[node_.outputs[0]].geometry(), source.immediate, tile, integers);
      }
      return buffer;
    };
    void* place = node_.outputs.size() == 1 ? frame[node_.outputs[0]].lanes(tile) : nullptr;
    const auto deliver = [&](size_t result, const void* values) {
      const int32_t output = node_.outputs[result];
      if (values != place) {
        frame[output].write(tile, values);
      }
      if (output == kept.value) {
        std::memcpy(lanes_of(kept), values, tile.count * frame[output].storage().lane_bytes);
      }
    };
    program_.run(tile.count, fetch, deliver, place);
  });
}

void produce(const Frame& frame, const std::optional<MapStage>& before, int32_t value,
             Range elements, void* target) {
  if (before) {
    before->run(frame, elements, {}, {value, target});
  } else {
    frame[value].read(elements, target);
  }
}

void consume(const Frame& frame, const std::optional<MapStage>& after, Passed computed,
             Range elements) {
  frame[computed.value].write(elements, computed.lanes);
  if (after) {
    after->run(frame, elements, {&computed, 1});
  }
}

OperationPointer make_map(const Setup& setup) { return std::make_shared<Map>(setup); }

}  // namespace tenon::cpu
