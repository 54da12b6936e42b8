// An expression, compiled to steps that each run one instruction over a tile of elements.
#pragma once

#include "function_ref.hpp"
#include "kernels/tier.hpp"
#include "tenon/sdk/expression.hpp"

namespace tenon::cpu {

/// The most elements that are handled at a time.
constexpr int64_t kTile = 512;

inline sdk::Scalar lane(TenonType type, const void* tile, int64_t i) {
  return {lane_bytes(type) == 8    ? static_cast<const int64_t*>(tile)[i]
          : type == TENON_TYPE_F32 ? int64_t{static_cast<const uint32_t*>(tile)[i]}
                                   : int64_t{static_cast<const int32_t*>(tile)[i]}};
}

inline void set_lane(TenonType type, void* tile, int64_t i, sdk::Scalar value) {
  if (lane_bytes(type) == 8) {
    static_cast<int64_t*>(tile)[i] = value.bits;
  } else {
    static_cast<int32_t*>(tile)[i] = static_cast<int32_t>(value.bits);
  }
}

class Program {
 public:
  /// Gives the tile of a source instruction, whose operand is `a`: in `buffer`, or else in memory
  /// that can be read on to the next multiple of kPanel elements.
  using Fetch =
      FunctionRef<const void*(const sdk::Instruction& source, const void* a, void* buffer)>;
  using Deliver = FunctionRef<void(size_t result, const void* values)>;

  Program(const Tier& tier, const sdk::Expression& expression);

  /// The most elements that `run` takes: kTile, unless many values are needed at once.
  int64_t tile() const { return tile_; }
  /// Everything is fetched and computed before the first result is delivered. A single result
  /// may be computed straight into `home`, if that is given.
  void run(int64_t count, Fetch fetch, Deliver deliver, void* home = nullptr) const;

 private:
  /// A register, or else a tile among the constants.
  struct Place {
    bool constant = false;
    int64_t number = 0;
  };

  struct Step {
    sdk::Instruction instruction;
    TenonType operand_type = TENON_TYPE_NONE;
    bool source = false;
    bool result = false;
    Operator vector_form = nullptr;
    int64_t target = 0;
    std::array<Place, 3> operands{};
  };

  Place add_constant(const sdk::Instruction& instruction);
  void run_elements(const Step& step, void* target, const std::array<const void*, 3>& operands,
                    int64_t count) const;

  const Tier& tier_;
  std::vector<Step> steps_;
  std::vector<Place> results_;
  std::vector<int64_t> constants_;
  int64_t tile_ = kTile;
  int64_t register_bytes_ = 0;
};

}  // namespace tenon::cpu
