#include "harness/sha256.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace tenon::conformance {
namespace {

/// The first 32 bits of the fractions of the square or cube roots of the first primes.
template <size_t Count>
std::array<uint32_t, Count> root_fractions(bool cube) {
  std::array<uint32_t, Count> words{};
  int candidate = 1;
  for (uint32_t& word : words) {
    int divisor = 0;
    while (divisor != candidate) {
      ++candidate;
      for (divisor = 2; candidate % divisor != 0; ++divisor) {
      }
    }
    const double root = cube ? std::cbrt(candidate) : std::sqrt(candidate);
    word = static_cast<uint32_t>((root - std::floor(root)) * 0x1p32);
  }
  return words;
}

void absorb(std::array<uint32_t, 8>& state, std::string_view block) {
  static const auto kRounds = root_fractions<64>(true);
  using std::rotr;
  std::array<uint32_t, 64> words{};
  for (size_t i = 0; i < 64; ++i) {
    words[i / 4] = words[i / 4] << 8U | static_cast<uint8_t>(block[i]);
  }
  for (size_t i = 16; i < 64; ++i) {
    const uint32_t early = words[i - 15];
    const uint32_t late = words[i - 2];
    words[i] = words[i - 16] + (rotr(early, 7) ^ rotr(early, 18) ^ early >> 3U) + words[i - 7] +
               (rotr(late, 17) ^ rotr(late, 19) ^ late >> 10U);
  }
  std::array<uint32_t, 8> work = state;
  for (size_t i = 0; i < 64; ++i) {
    const auto [a, b, c, d, e, f, g, h] = work;
    const uint32_t first =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + kRounds[i] + words[i];
    const uint32_t second =
        (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    work = {first + second, a, b, c, d + first, e, f, g};
  }
  for (size_t i = 0; i < 8; ++i) {
    state[i] += work[i];
  }
}

}  // namespace

std::string sha256(std::string_view bytes) {
  static const auto kInitial = root_fractions<8>(false);
  std::string padded = std::string(bytes) + '\x80';
  padded.append((120 - padded.size() % 64) % 64, '\0');
  for (int shift = 56; shift >= 0; shift -= 8) {
    padded += static_cast<char>(uint64_t{bytes.size()} * 8 >> shift);
  }
  std::array<uint32_t, 8> state = kInitial;
  for (size_t start = 0; start < padded.size(); start += 64) {
    absorb(state, std::string_view(padded).substr(start, 64));
  }
  std::string digits;
  for (const uint32_t word : state) {
    for (int shift = 28; shift >= 0; shift -= 4) {
      digits += "0123456789abcdef"[word >> shift & 15U];
    }
  }
  return digits;
}

}  // namespace tenon::conformance
