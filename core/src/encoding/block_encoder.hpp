// Chooses the fields of a block for the least error, and stores them as its format describes.
#pragma once

#include "encoding/scale_group.hpp"

namespace tenon::core {

/// Any number of threads may use one.
class BlockEncoder {
 public:
  /// Refuses a format that it cannot write.
  explicit BlockEncoder(const sdk::Format& format);

  /// Writes one block. `importance` is as long as `values`, or empty. Refuses a value that is not
  /// finite, or too large for the format.
  void encode(std::span<const float> values, std::span<const float> importance,
              uint8_t* block) const;

 private:
  static constexpr size_t kMostValues = 256;
  static constexpr size_t kMostGroups = 16;

  /// Stores a field's entries into a block whose bits are zero there.
  class FieldWriter {
   public:
    FieldWriter(const sdk::Field& field, int block);
    void write(const int* entries, uint8_t* block) const;

   private:
    sdk::Field field_;
    size_t count_;
    std::vector<uint16_t> places_;  // for each slice, the first bit of each entry
  };

  /// A block's fields. The factor and the offset are the bits of an f16.
  struct Entries {
    int factor = 0;
    int offset = 0;
    std::array<int, kMostGroups> scales{};
    std::array<int, kMostGroups> minima{};
    std::array<int, kMostValues> codes{};
  };

  void require_in_range(std::span<const float> values) const;
  void choose_for_one_group(const ScaleGroup& group, Entries& entries) const;
  void choose_for_groups(std::span<const ScaleGroup> groups, Entries& entries) const;

  const sdk::Format& format_;
  LevelSet levels_;
  Bases bases_;
  size_t group_length_;
  FieldWriter codes_;
  FieldWriter scales_;
  FieldWriter minima_;
  FieldWriter factor_;
  FieldWriter offset_;
};

}  // namespace tenon::core
