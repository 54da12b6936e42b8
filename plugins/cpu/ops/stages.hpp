// The nodes that run alone, or as stages of a fused operation: MAP, the norms and ROPE.
#pragma once

#include "ops/operation.hpp"

namespace tenon::cpu {

/// Elements of a value that pass between stages without going through its view.
struct Passed {
  int32_t value = sdk::kNone;
  void* lanes = nullptr;  // padded to a multiple of kPanel elements
};

class MapStage {
 public:
  MapStage(const Tier& tier, const sdk::Node& node)
      : node_(node), program_(tier, node.expression) {}

  /// Empty for a null node.
  static std::optional<MapStage> of(const Tier& tier, const sdk::Node* node) {
    return node != nullptr ? std::optional<MapStage>(std::in_place, tier, *node) : std::nullopt;
  }

  /// Stores each output that is an operand, and copies the one that `kept` names there. `kept` may
  /// share its memory with one of `inputs`.
  void run(const Frame& frame, Range elements, std::span<const Passed> inputs = {},
           Passed kept = {}) const;

 private:
  const sdk::Node& node_;
  Program program_;
};

/// Gives elements of a value: from the MAP that computes it if there is one, or else from memory.
void produce(const Frame& frame, const std::optional<MapStage>& before, int32_t value,
             Range elements, void* target);

/// Takes computed elements of a value to its memory, and through the MAP that reads it.
void consume(const Frame& frame, const std::optional<MapStage>& after, Passed computed,
             Range elements);

/// Of one row, in place.
void softmax(const RowKernels& kernels, float* values, int64_t length);

/// An RMS_NORM or a LAYER_NORM.
class NormStage {
 public:
  explicit NormStage(const sdk::Node& node) : node_(node) {}

  /// Normalizes adjacent rows in place.
  void normalize(const Frame& frame, float* values, int64_t length, int64_t rows = 1) const;

  static constexpr int64_t kMostRows = 16;

 private:
  const sdk::Node& node_;
  double epsilon_ = node_.real(TENON_ATTRIBUTE_EPSILON);
};

class RopeStage {
 public:
  RopeStage(Operation& owner, const sdk::Node& node) : owner_(owner), node_(node) {}

  int64_t head_size() const { return head_size_; }
  /// Turns `count` values of a row in place. They are whole heads.
  void rotate(const Frame& frame, int thread, int64_t row, float* values, int64_t count) const;

 private:
  Operator float_operator(TenonOpcode opcode) const {
    return owner_.machine.tier.elements.find_operator(opcode, TENON_TYPE_F32, TENON_TYPE_F32);
  }

  Operation& owner_;
  const sdk::Node& node_;
  int64_t head_size_ = owner_.value(node_.inputs[0]).rank() == 3
                           ? owner_.largest(node_.inputs[0], 2)
                           : node_.integer(TENON_ATTRIBUTE_HEAD_SIZE);
  int64_t pairs_ = owner_.largest(node_.inputs[2], 0);
  bool interleaved_ = node_.integer(TENON_ATTRIBUTE_INTERLEAVED) != 0;
  Operator sine_ = float_operator(TENON_IR_SIN);
  Operator cosine_ = float_operator(TENON_IR_COS);
  Scratch<float> sines_ = owner_.reserve_for_each_thread<float>(sdk::round_up(pairs_, kPanel));
  Scratch<float> cosines_ = owner_.reserve_for_each_thread<float>(sdk::round_up(pairs_, kPanel));
};

}  // namespace tenon::cpu
