// Products of quantized weights and activations that are rounded to bytes. Each lane owns a column.
// One row multiplies the codes as it decodes them; more rows share a chunk that is unpacked once.
#include "kernels/panel_reader.hpp"
#include "kernels/peaks.hpp"
#include "kernels/prefetcher.hpp"
#include "tenon/sdk/formats/gguf.hpp"

TENON_TIER_BEGIN
namespace tenon::cpu::TENON_TIER {
namespace {

constexpr int kTileRows = 6;

/// A group with NaN or an infinity gets the scale NaN, which spoils only its own row's results.
void round_groups(const float* values, int64_t first_group, int64_t count, ByteChunk& target) {
  const hn::Rebind<int8_t, IntTag> bytes;
  for (int64_t group = first_group; group < first_group + count; ++group) {
    const float* source = values + (group - first_group) * kByteGroup;
    const float peak = peak_of_group(source);
    const float scale = peak < kInfinity ? peak / 127 : std::numeric_limits<float>::quiet_NaN();
    // The second half's codes add up in the high 16 bits.
    Ints sums = splat(0);
    TENON_UNROLL
    for (int vector = 0; vector < kVectorsInGroup; ++vector) {
      const Floats ratio = scale > 0 ? load(source + vector * kLanes) / splat(scale) : splat(0.0F);
      const Ints codes = hn::NearestInt(hn::Min(hn::Max(ratio, splat(-127.0F)), splat(127.0F)));
      hn::StoreU(hn::DemoteTo(bytes, codes), bytes,
                 target.codes + group * kByteGroup + vector * kLanes);
      sums = sums + (2 * vector < kVectorsInGroup ? codes : hn::ShiftLeft<16>(codes));
    }
    const int32_t both = hn::GetLane(hn::SumOfLanes(kInts, sums));
    const int32_t first = static_cast<int16_t>(both);
    const int32_t second = (both - first) >> 16;
    target.scales[group] = scale;
    target.half_sums[2 * group] = static_cast<float>(first);
    target.half_sums[2 * group + 1] = static_cast<float>(second);
    target.sums[group] = static_cast<float>(first + second);
  }
}

/// Takes the depth from `first` up to the product's.
template <int kGroup, int kChain, bool kOffset, int kRows>
HWY_INLINE void multiply_rows(const ByteProduct& product, int64_t first_row, int64_t column,
                              Prefetcher& upcoming, int64_t first = 0) {
  constexpr int kWords = kGroup / 4;
  const ByteChunk* left = product.left + first_row;
  const BytePanel* panels[2] = {product.panels, product.panels + kTilePanels - 1};
  const int64_t lanes[2] = {column, kTilePanels == 2 ? 0 : column + kLanes};
  float* target = product.sums + first_row * product.sum_row_stride + column;
  Floats sums[kRows][2];
  TENON_UNROLL
  for (int i = 0; i < 2 * kRows; ++i) {
    const float* place = target + i / 2 * product.sum_row_stride + i % 2 * kLanes;
    sums[i / 2][i % 2] = product.accumulate ? load(place) : splat(0.0F);
  }
  for (int64_t group = first / kGroup; group < product.depth / kGroup; ++group) {
    upcoming.take_turn();
    ByteDot<kChain> dots[kRows][2]{};
    TENON_UNROLL
    for (int word = 0; word < kWords; ++word) {
      const Ints low = load(panels[0]->codes[group * kWords + word] + lanes[0]);
      const Ints high = load(panels[1]->codes[group * kWords + word] + lanes[1]);
      TENON_UNROLL
      for (int row = 0; row < kRows; ++row) {
        const Ints activations = splat_word(left[row].codes + group * kGroup + word * 4);
        dots[row][0].add(word, low, activations);
        dots[row][1].add(word, high, activations);
      }
    }
    TENON_UNROLL
    for (int i = 0; i < 2 * kRows; ++i) {
      const Affine affine{load(panels[i % 2]->scales[group] + lanes[i % 2]),
                          load(panels[i % 2]->offsets[group] + lanes[i % 2])};
      sums[i / 2][i % 2] = add_group<kGroup, kOffset>(
          sums[i / 2][i % 2], to_floats(dots[i / 2][i % 2].total()), affine, left[i / 2], group);
    }
  }
  const int64_t sum_row_stride = product.sum_row_stride;
  TENON_UNROLL
  for (int i = 0; i < 2 * kRows; ++i) {
    store(sums[i / 2][i % 2], target + i / 2 * sum_row_stride + i % 2 * kLanes);
  }
}

template <int kGroup, int kChain, bool kOffset, int kRows, int... kFewer>
HWY_NOINLINE void multiply_from(const ByteProduct& product, int64_t row, Prefetcher upcoming) {
  for (; row + kRows <= product.rows; row += kRows) {
    for (int64_t column = 0; column < kPanel; column += 2 * kLanes) {
      multiply_rows<kGroup, kChain, kOffset, kRows>(product, row, column, upcoming);
    }
  }
  if constexpr (sizeof...(kFewer) > 0) {
    if (row < product.rows) {
      multiply_from<kGroup, kChain, kOffset, kFewer...>(product, row, upcoming);
    }
  }
}

template <int kGroup, int kChain, bool kOffset>
void multiply(const ByteProduct& product, const Upcoming& upcoming) {
  const int64_t turns = tiles_of(product.rows, kTileRows) * (product.depth / kGroup);
  Prefetcher prefetcher(upcoming, product.panels, turns);
  multiply_from<kGroup, kChain, kOffset, kTileRows, 2, 1>(product, 0, prefetcher);
  for (int64_t row = 0; row < product.rows; ++row) {
    for (uint32_t rest = product.left[row].refined; rest != 0; rest &= rest - 1) {
      const int64_t first = std::countr_zero(rest) * kByteGroup;
      const ByteProduct errors{.left = product.left[row].errors,
                               .panels = product.panels,
                               .sums = product.sums + row * product.sum_row_stride,
                               .sum_row_stride = 0,
                               .rows = 1,
                               .depth = first + kByteGroup,
                               .accumulate = true};
      for (int64_t column = 0; column < kPanel; column += 2 * kLanes) {
        multiply_rows<kGroup, kChain, kOffset, 1>(errors, 0, column, prefetcher, first);
      }
    }
  }
}

/// The zero leaves before the scale comes in, so that a weight of 0 is exactly that.
template <int kGroup, bool kOffset>
void expand(const BytePanel& source, const CodeLayout& layout, int64_t first, int64_t depth,
            float* panel) {
  const Ints zero = splat(layout.zero);
  const bool has_minimum = layout.has_minimum;
  for (int64_t k = first; k < first + depth; ++k) {
    for (int64_t lane = 0; lane < kPanel; lane += kLanes) {
      const Ints word = load(source.codes[k / 4] + lane);
      const Ints code = hn::ShiftRight<24>(hn::ShiftLeftSame(word, 24 - k % 4 * 8));
      const Floats scale = load(source.scales[k / kGroup] + lane);
      const Floats offset = has_minimum ? load(source.offsets[k / kGroup] + lane) : splat(0.0F);
      store(hn::MulAdd(to_floats(kOffset ? masked(code, 255) - zero : code), scale, offset),
            panel + (k - first) * kPanel + lane);
    }
  }
}

/// Only common formats get a kernel for one row of bytes, since each takes long to compile.
template <class Format, bool kCommon = false>
const FormatKernels* kernels_of() {
  using Read = PanelReader<Format>;
  static constexpr FormatKernels kKernels = [] {
    FormatKernels kernels{Read::kLayout,
                          Read::unpack,
                          multiply<Read::kGroup, Read::kChain, Read::kOffset>,
                          expand<Read::kGroup, Read::kOffset>,
                          nullptr,
                          nullptr};
    if constexpr (kCommon && kLanes >= 8) {
      kernels.stream_bytes = Read::template stream<ByteChunk>;
    }
    if constexpr (kMostSplitRows > 0) {
      kernels.stream_shorts = Read::template stream<ShortChunk>;
    }
    return kernels;
  }();
  return &kKernels;
}

/// Packing has put each four neighbours of a scaled scheme at one shift of a word.
template <TenonType kType, int kBits>
constexpr sdk::Format kScaled = [] {
  sdk::Format format = sdk::scaled_codes(kType, kBits, kByteGroup);
  format.codes.slices[0] = sdk::planar(0, kBits, 4);
  return format;
}();

template <TenonType kType, int kBits, int kCommonGroup>
const FormatKernels* scaled_kernels(int64_t block) {
  return block % 32 == 0 && kBits > 2
             ? kernels_of<Step<kScaled<kType, kBits>, kBits == 2 ? 16 : 32>, kCommonGroup == 32>()
             : kernels_of<Step<kScaled<kType, kBits>, 16>, kCommonGroup == 16>();
}

template <size_t kNumber>
constexpr sdk::Format kGguf = sdk::kGgufFormats[kNumber];

template <size_t kNumber = 0>
const FormatKernels* gguf_kernels(TenonFormat format) {
  if constexpr (kNumber < sdk::kGgufFormats.size()) {
    constexpr std::array<TenonFormat, 5> kCommon{TENON_FORMAT_Q4_0, TENON_FORMAT_Q8_0,
                                                 TENON_FORMAT_Q4_K, TENON_FORMAT_Q5_K,
                                                 TENON_FORMAT_Q6_K};
    constexpr bool kIsCommon = std::ranges::count(kCommon, kGguf<kNumber>.id) > 0;
    return format == kGguf<kNumber>.id ? kernels_of<Step<kGguf<kNumber>>, kIsCommon>()
                                       : gguf_kernels<kNumber + 1>(format);
  }
  return nullptr;
}

const FormatKernels* find_format(TenonFormat format, TenonType value_type, int64_t block) {
  switch (format == TENON_FORMAT_SCALED ? value_type : TenonType{TENON_TYPE_NONE}) {
    case TENON_TYPE_I8:
      return scaled_kernels<TENON_TYPE_I8, 8, 32>(block);
    case TENON_TYPE_I4:
      return scaled_kernels<TENON_TYPE_I4, 4, 32>(block);
    case TENON_TYPE_I2:
      return scaled_kernels<TENON_TYPE_I2, 2, 0>(block);
    case TENON_TYPE_F4_E2M1:
      return scaled_kernels<TENON_TYPE_F4_E2M1, 4, 16>(block);
    default:
      return gguf_kernels(format);
  }
}

/// A Xeon's core fetches several streams faster than one, and AMD's cores fetch them slower.
int64_t usual_streams() { return TENON_AVX512 && !is_amd() ? kMostStreams : 1; }

}  // namespace

const ByteKernels kByteKernels{usual_streams, round_groups, find_format};

}  // namespace tenon::cpu::TENON_TIER
TENON_TIER_END
