// The instructions that span a plane. Where each element of a matrix lies follows the formulas of
// AMD's Matrix Instruction Calculator, which go from an element to its lane and register. The
// kernels go the other way.
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>

#include "gpu.hpp"

namespace tenon::emulator {
namespace {

using Lanes = std::span<Registers* const>;

enum class Element : uint8_t { F32, F16, Bf16, I8 };

/// Element number `item` of a lane's registers, which are filled from their low bits up.
double element_of(const unsigned* registers, int item, Element type) {
  // CDNA 2 takes the subnormals of both 16-bit types as zero.
  static const bool flushes = architecture().starts_with("gfx90a");
  if (type == Element::F32) {
    return std::bit_cast<float>(registers[item]);
  }
  if (type == Element::I8) {
    return static_cast<int8_t>(registers[item / 4] >> item % 4 * 8);
  }
  const unsigned bits = registers[item / 2] >> item % 2 * 16 & 0xffff;
  if (flushes && (bits & (type == Element::F16 ? 0x7c00 : 0x7f80)) == 0) {
    return 0;
  }
  if (type == Element::Bf16) {
    return std::bit_cast<float>(bits << 16);
  }
  const unsigned moved = (bits & 0x8000) << 16 | (bits & 0x7fff) << 13;
  return (bits & 0x7c00) == 0x7c00 ? std::bit_cast<float>(moved | 0x7f800000)
                                   : std::bit_cast<float>(moved) * 0x1p112;
}

struct Place {
  int lane;
  int item;
};

/// D[i][j] = C[i][j] + the sum of A[i][k] B[k][j]. `factor(i, k)` places A[i][k] and B[k][i] alike.
template <class FactorPlace, class SumPlace>
void multiply(Lanes lanes, int depth, Element type, FactorPlace factor, SumPlace sum) {
  double a[16][32];
  double b[32][16];
  for (int line = 0; line < 16; ++line) {
    for (int k = 0; k < depth; ++k) {
      const Place place = factor(line, k);
      a[line][k] = element_of(lanes[place.lane]->a, place.item, type);
      b[k][line] = element_of(lanes[place.lane]->b, place.item, type);
    }
  }
  for (int i = 0; i < 16; ++i) {
    double products[16]{};
    for (int k = 0; k < depth; ++k) {
      for (int j = 0; j < 16; ++j) {
        products[j] += a[i][k] * b[k][j];
      }
    }
    for (int j = 0; j < 16; ++j) {
      unsigned& c = lanes[sum(i, j).lane]->c[sum(i, j).item];
      c = type == Element::I8
              ? c + static_cast<int>(products[j])
              : std::bit_cast<unsigned>(static_cast<float>(std::bit_cast<float>(c) + products[j]));
    }
  }
}

bool mfma(Lanes lanes, int depth, Element type) {
  if (lanes.size() != 64) {
    return false;
  }
  const int in_lane = 16 * depth / 64;
  multiply(
      lanes, depth, type, [=](int i, int k) { return Place{16 * (k / in_lane) + i, k % in_lane}; },
      [](int i, int j) { return Place{16 * (i / 4) + j, i % 4}; });
  return true;
}

/// Lanes i and i + 16 share row i of A, and column i of B. They take turns by two registers.
void rdna4_wmma(Lanes lanes, Element type) {
  const int turn = type == Element::I8 ? 8 : 4;
  multiply(
      lanes, 16, type,
      [=](int i, int k) {
        return Place{16 * (k / turn % 2) + i, k / (2 * turn) * turn + k % turn};
      },
      [](int i, int j) { return Place{16 * (i / 8) + j, i % 8}; });
}

/// Before RDNA 4, lanes i and i + 16 must both hold row i of A, and column i of B.
bool wmma(Lanes lanes, Element type) {
  if (lanes.size() != 32) {
    return false;
  }
  if (static const bool rdna4 = architecture().starts_with("gfx12"); rdna4) {
    rdna4_wmma(lanes, type);
    return true;
  }
  const size_t bytes = type == Element::I8 ? 16 : 32;
  for (int i = 0; i < 16; ++i) {
    if (std::memcmp(lanes[i]->a, lanes[i + 16]->a, bytes) != 0 ||
        std::memcmp(lanes[i]->b, lanes[i + 16]->b, bytes) != 0) {
      return false;
    }
  }
  multiply(
      lanes, 16, type, [](int i, int k) { return Place{i, k}; },
      [](int i, int j) { return Place{16 * i % 32 + j, 16 * i / 32}; });
  return true;
}

/// The lane that a data-parallel move reads, or none.
size_t moved_from(unsigned lane, unsigned control) {
  constexpr unsigned kLastQuadPermutation = 0xff;
  constexpr unsigned kRowMirror = 0x140;
  constexpr unsigned kRowHalfMirror = 0x141;
  return control <= kLastQuadPermutation ? lane / 4 * 4 + (control >> lane % 4 * 2 & 3)
         : control == kRowMirror         ? lane / 16 * 16 + 15 - lane % 16
         : control == kRowHalfMirror     ? lane / 8 * 8 + 7 - lane % 8
                                         : SIZE_MAX;
}

bool move_words(Lanes lanes, Instruction instruction) {
  for (unsigned lane = 0; lane < lanes.size(); ++lane) {
    const unsigned operand = lanes[lane]->b[0];
    const size_t source = instruction == Instruction::Permute ? operand / 4 % plane_width()
                                                              : moved_from(lane, operand);
    if (source >= lanes.size()) {
      return false;
    }
    lanes[lane]->c[0] = lanes[source]->a[0];
  }
  return true;
}

void ballot(Lanes lanes) {
  uint64_t votes = 0;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    votes |= uint64_t{lanes[lane]->a[0]} << lane;
  }
  for (Registers* lane : lanes) {
    std::memcpy(lane->c, &votes, sizeof(votes));
  }
}

}  // namespace

bool execute(Lanes lanes) {
  switch (const Instruction instruction = lanes[0]->instruction) {
    case Instruction::Meet:
      return true;
    case Instruction::Ballot:
      ballot(lanes);
      return true;
    case Instruction::Permute:
    case Instruction::DataParallelMove:
      return move_words(lanes, instruction);
    case Instruction::MfmaF32:
      return mfma(lanes, 4, Element::F32);
    case Instruction::MfmaF16:
      return mfma(lanes, 16, Element::F16);
    case Instruction::MfmaBf16:
      return mfma(lanes, 16, Element::Bf16);
    case Instruction::MfmaI8By16:
      return mfma(lanes, 16, Element::I8);
    case Instruction::MfmaI8By32:
      return mfma(lanes, 32, Element::I8);
    case Instruction::WmmaF16:
      return wmma(lanes, Element::F16);
    case Instruction::WmmaBf16:
      return wmma(lanes, Element::Bf16);
    case Instruction::WmmaI8:
      return wmma(lanes, Element::I8);
  }
  return false;
}

}  // namespace tenon::emulator
