// A packed layout that lets kernels read GGUF's blocks in aligned pieces of 16 bytes.
//
// A block is cut into its wide part, a multiple of 16 bytes that holds its codes, and the few bytes
// before or after that. All the wide parts come first, in the blocks' order, and then all the rest.
// It takes no more memory than the plain layout, and the scheme's own decoder can read it.
#pragma once

#include "tenon/sdk/gpu/access.hpp"

namespace tenon::sdk::gpu {

constexpr uint64_t kSplitLayout = 1;

/// The split layout for a constant that gains by it, or else layout 0.
Layout choose_split_layout(const Value& value);
/// Whether a value may have that layout.
bool splits(const Value& value);
/// A dense constant's bytes in that layout.
std::vector<std::byte> split_blocks(const Value& value, const std::byte* blocks);

/// Where a quantized value keeps the two parts of a block, in the split layout or in the plain one.
struct BlockParts {
  std::string wide;  // each a tn_address
  std::string rest;
  bool aligned = false;  // `wide` is a multiple of 16
};

/// `block` is the block's number. All of a block that is not cut counts as its wide part.
BlockParts block_parts(Source& source, int32_t value, const std::string& block);
/// The tn_address of a block's byte number `byte`, an int, as the plain layout counts them.
std::string block_byte(Source& source, int32_t value, const std::string& block,
                       const std::string& byte);

}  // namespace tenon::sdk::gpu
