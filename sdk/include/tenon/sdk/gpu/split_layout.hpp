// A packed layout that lets kernels read GGUF's blocks in aligned words.
//
// The blocks' wide parts come first, in their order, and then all their rests: see
// formats/format.hpp. A codebook or a table of levels follows. The scheme's own decoder can read this layout too.
#pragma once

#include "tenon/sdk/gpu/access.hpp"

namespace tenon::sdk::gpu {

constexpr uint64_t kSplitLayout = 1;

/// The split layout for a constant that gains by it, or else layout 0.
Layout choose_split_layout(const Value& value);
/// Whether that layout ends with the levels of each byte's two codes: those that follow no rule.
bool has_pair_table(const Format& format);
/// Whether a value may have that layout.
bool splits(const Value& value);
/// A dense constant's bytes in that layout.
std::vector<std::byte> split_blocks(const Value& value, const std::byte* blocks);
/// Packs a constant in that layout on the host, and writes it.
void write_split_blocks(Queue& queue, const Value& value, const std::byte* blocks,
                        const Region& target);

/// A queue that packs all constants that way.
class SplittingQueue : public Queue {
 public:
  void pack(const Value& value, QuantizedParts<const std::byte> source,
            const Region& target) override {
    write_split_blocks(*this, value, source.data, target);
  }
};

/// The tn_address of each array of a value in that layout.
struct SplitArrays {
  std::string wide;
  std::string rest;
  std::string table;
};

SplitArrays split_arrays(Source& source, int32_t value);
/// The tn_address of a block's byte number `byte`, an int, in the split layout or the plain one.
std::string block_byte(Source& source, int32_t value, const std::string& block,
                       const std::string& byte);

}  // namespace tenon::sdk::gpu
