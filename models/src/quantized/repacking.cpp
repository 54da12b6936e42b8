#include "quantized/repacking.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <future>
#include <numeric>
#include <thread>

#include "files/small_floats.hpp"

namespace tenon::models {
namespace {

/// Rows that are unpacked together: a cache line of AWQ's words.
constexpr int64_t kTileRows = 128;
constexpr int64_t kValuesPerThread = 1 << 20;
constexpr int64_t kMostThreads = 16;

/// The sizes of blocks that have fast readers are the powers of two between these.
constexpr int64_t kSmallestFastBlock = 16;
constexpr int64_t kLargestFastBlock = 1024;

/// Q5_0 is an f16 scale, the fifth bit of each code, and their low bits. A code of 16 stands for 0.
constexpr int64_t kQ5Block = 32;
constexpr int64_t kQ5Bytes = 22;
constexpr int kQ5Zero = 16;

/// Calls `work` with each number below `count`, on as many threads as so many values are worth.
void in_parallel(int64_t count, int64_t values, const std::function<void(int64_t)>& work) {
  std::atomic<int64_t> next = 0;
  const auto drain = [&] {
    for (int64_t number = 0; (number = next++) < count;) {
      work(number);
    }
  };
  const int64_t threads = std::min({values / kValuesPerThread, count, kMostThreads,
                                    int64_t{std::thread::hardware_concurrency()}});
  std::vector<std::future<void>> others;
  for (int64_t i = 1; i < threads; ++i) {
    // It is deferred only if no thread can be started.
    others.push_back(std::async(std::launch::async | std::launch::deferred, drain));
  }
  drain();
  for (std::future<void>& each : others) {
    each.get();
  }
}

/// Calls `work` with the first row and the count of each tile.
void for_tiles(const QuantizedMatrix& matrix, const std::function<void(int64_t, int64_t)>& work) {
  in_parallel((matrix.rows + kTileRows - 1) / kTileRows, matrix.rows * matrix.columns,
              [&](int64_t tile) {
                work(tile * kTileRows, std::min(kTileRows, matrix.rows - tile * kTileRows));
              });
}

/// Whether `holds` for each row and group.
template <class Test>
bool all_groups(const QuantizedMatrix& matrix, const Test& holds) {
  std::atomic<bool> all = true;
  const int64_t groups = matrix.groups();
  for_tiles(matrix, [&](int64_t first, int64_t count) {
    for (int64_t row = first; row < first + count && all; ++row) {
      for (int64_t group = 0; group < groups; ++group) {
        if (!holds(row, group)) {
          all = false;
        }
      }
    }
  });
  return all;
}

/// It divides the rows and the groups, so a group's scale may stand for several blocks.
int64_t block_of(const QuantizedMatrix& matrix) {
  if (matrix.group >= matrix.columns) {
    return matrix.columns;
  }
  const int64_t common = std::gcd(matrix.group, matrix.columns);
  const int64_t power = std::gcd(common, kLargestFastBlock);
  return power >= kSmallestFastBlock ? power : common;
}

struct Layout {
  Scheme scheme;
  int bits;
  int64_t block;  // the columns that are packed with one scale and one zero point
  bool has_offsets = false;

  bool is_q5() const { return scheme.format == TENON_FORMAT_Q5_0; }
  int64_t block_bytes() const { return is_q5() ? block / kQ5Block * kQ5Bytes : block * bits / 8; }
};

bool is_symmetric(const QuantizedMatrix* matrix) {
  return !matrix->zero_points || all_groups(*matrix, [&](int64_t row, int64_t group) {
    return matrix->zero_point(row, group) == matrix->middle_code();
  });
}

bool has_f16_scales(const QuantizedMatrix* matrix) {
  return all_groups(*matrix, [&](int64_t row, int64_t group) {
    const float scale = matrix->scale(row, group);
    return widened_f16(truncated_f16(scale)) == scale;
  });
}

/// One that holds each of the matrices, which have one method.
Layout layout_of(const std::vector<const QuantizedMatrix*>& all) {
  const QuantizedMatrix& matrix = *all[0];
  const bool has_factor = std::ranges::any_of(all, [](auto* each) { return each->factor != 1; });
  const int64_t block = block_of(matrix);
  const auto scaled = [&](TenonType type, int bits, bool has_offsets = false) {
    const TenonType whole = has_factor ? TENON_TYPE_F32 : TENON_TYPE_NONE;
    return Layout{Scheme::scaled(type, block, matrix.scales.tensor.type, whole, false), bits, block,
                  has_offsets};
  };
  if (!matrix.has_integers()) {
    return scaled(matrix.float_type, matrix.codes.bits());
  }
  const bool symmetric = std::ranges::all_of(all, is_symmetric);
  // A code less any zero point needs one more bit than the code.
  const int bits = matrix.codes.bits() + (symmetric ? 0 : 1);
  if (bits <= 2 && block % 4 == 0) {
    return scaled(TENON_TYPE_I2, 2);
  }
  if (bits <= 4 && block % 2 == 0) {
    return scaled(TENON_TYPE_I4, 4);
  }
  if (bits <= 5 && block % kQ5Block == 0 && std::ranges::all_of(all, has_f16_scales)) {
    return {Scheme::gguf(TENON_FORMAT_Q5_0), 5, block};
  }
  return scaled(TENON_TYPE_I8, 8, bits > 8);
}

template <int kBits>
void pack_scaled(const uint8_t* codes, int64_t count, int zero, uint8_t* packed) {
  constexpr int kEach = 8 / kBits;
  for (int64_t i = 0; i < count / kEach; ++i) {
    uint8_t byte = 0;
    for (int j = 0; j < kEach; ++j) {
      byte |= ((codes[i * kEach + j] - zero) & ((1 << kBits) - 1)) << j * kBits;
    }
    packed[i] = byte;
  }
}

void pack_q5(const uint8_t* codes, int zero, uint16_t scale, uint8_t* packed) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  // Multiplying by it gathers the lowest bit of each byte into the top byte.
  constexpr uint64_t kGatherer = 0x0102040810204080;
  std::array<uint64_t, 4> levels{};
  std::memcpy(levels.data(), codes, kQ5Block);
  std::memcpy(packed, &scale, sizeof scale);
  for (size_t i = 0; i < levels.size(); ++i) {
    levels[i] += (kQ5Zero - zero) * kEachByte;
    packed[2 + i] = (levels[i] >> 4 & kEachByte) * kGatherer >> 56;
  }
  for (size_t i = 0; i < 2; ++i) {
    const uint64_t low = (levels[i] & 15 * kEachByte) | (levels[i + 2] & 15 * kEachByte) << 4;
    std::memcpy(packed + 6 + 8 * i, &low, sizeof low);
  }
}

void pack_row(const QuantizedMatrix& matrix, const Layout& layout, int64_t row,
              const uint8_t* codes, uint8_t* packed) {
  for (int64_t first = 0; first < matrix.columns; first += layout.block) {
    const int64_t group = first / matrix.group;
    const int zero = layout.has_offsets ? matrix.middle_code() : matrix.zero_point(row, group);
    if (layout.is_q5()) {
      const uint16_t scale = truncated_f16(matrix.scale(row, group));
      for (int64_t i = 0; i < layout.block / kQ5Block; ++i) {
        pack_q5(codes + first + i * kQ5Block, zero, scale, packed + i * kQ5Bytes);
      }
    } else if (layout.bits == 2) {
      pack_scaled<2>(codes + first, layout.block, zero, packed);
    } else if (layout.bits == 4) {
      pack_scaled<4>(codes + first, layout.block, zero, packed);
    } else {
      pack_scaled<8>(codes + first, layout.block, zero, packed);
    }
    packed += layout.block_bytes();
  }
}

std::vector<uint8_t> packed_codes(const QuantizedMatrix& matrix, const Layout& layout) {
  const int64_t row_bytes = matrix.columns / layout.block * layout.block_bytes();
  std::vector<uint8_t> packed(matrix.rows * row_bytes);
  for_tiles(matrix, [&](int64_t first, int64_t count) {
    std::vector<uint8_t> codes(count * matrix.columns);
    std::vector<uint8_t> sorted(matrix.order.size());
    matrix.codes.unpack(first, count, codes.data());
    for (int64_t row = first; row < first + count; ++row) {
      const uint8_t* own = &codes[(row - first) * matrix.columns];
      std::ranges::transform(matrix.order, sorted.begin(),
                             [own](int32_t column) { return own[column]; });
      pack_row(matrix, layout, row, sorted.empty() ? own : sorted.data(), &packed[row * row_bytes]);
    }
  });
  return packed;
}

/// Fills a table of `size` entries for each block of each row, through `write(row, group, entry)`.
template <class Entry, class Write>
std::vector<Entry> block_table(const QuantizedMatrix& matrix, const Layout& layout, int64_t size,
                               const Write& write) {
  const int64_t blocks = matrix.columns / layout.block;
  std::vector<Entry> table(matrix.rows * blocks * size);
  for_tiles(matrix, [&](int64_t first, int64_t count) {
    for (int64_t block = 0; block < blocks; ++block) {
      const int64_t group = block * layout.block / matrix.group;
      for (int64_t row = first; row < first + count; ++row) {
        write(row, group, &table[(row * blocks + block) * size]);
      }
    }
  });
  return table;
}

void set_codes(const QuantizedMatrix& matrix, const Layout& layout, Repacked& repacked) {
  const bool plain_bytes = matrix.codes.has_signed_bytes() && !matrix.zero_points;
  if ((plain_bytes || !matrix.has_integers()) && matrix.order.empty()) {
    repacked.codes = std::as_bytes(std::span(matrix.codes.tensor().bytes));
  } else {
    repacked.own_codes = packed_codes(matrix, layout);
    repacked.codes = std::as_bytes(std::span(repacked.own_codes));
  }
}

void set_scales(const QuantizedMatrix& matrix, const Layout& layout, Repacked& repacked) {
  const Scales& scales = matrix.scales;
  if (!scales.transposed && matrix.rows_per_scale == 1 && matrix.group == layout.block) {
    repacked.scales = std::as_bytes(std::span(scales.tensor.bytes));
    return;
  }
  const int64_t size = scales.element_bytes();
  repacked.own_scales =
      block_table<uint8_t>(matrix, layout, size, [&](int64_t row, int64_t group, uint8_t* entry) {
        std::memcpy(entry, scales.stored(row / matrix.rows_per_scale, group), size);
      });
  repacked.scales = std::as_bytes(std::span(repacked.own_scales));
}

std::shared_ptr<const Repacked> repack_as(std::shared_ptr<const QuantizedMatrix> matrix,
                                          const Layout& layout) {
  auto repacked = std::make_shared<Repacked>();
  repacked->scheme = layout.scheme;
  repacked->tensor_scale = matrix->factor;
  set_codes(*matrix, layout, *repacked);
  if (!layout.is_q5()) {
    set_scales(*matrix, layout, *repacked);
  }
  if (layout.has_offsets) {
    repacked->offsets =
        block_table<float>(*matrix, layout, 1, [&](int64_t row, int64_t group, float* entry) {
          const int steps = matrix->middle_code() - matrix->zero_point(row, group);
          *entry = matrix->scale(row, group) * static_cast<float>(steps);
        });
  }
  repacked->source = std::move(matrix);
  return repacked;
}

template <class Entry>
void put_part(std::span<const std::byte> bytes, int64_t number, std::vector<Entry>& all) {
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(all)).begin() + number * bytes.size());
}

}  // namespace

std::shared_ptr<const Repacked> repack(std::shared_ptr<const QuantizedMatrix> matrix) {
  const Layout layout = layout_of({matrix.get()});
  return repack_as(std::move(matrix), layout);
}

std::shared_ptr<const Repacked> repack_together(std::span<const Weight> matrices) {
  std::vector<const QuantizedMatrix*> all;
  for (const Weight& each : matrices) {
    all.push_back(each.quantized.get());
  }
  const Layout layout = layout_of(all);
  const std::shared_ptr<const Repacked> first = repack_as(matrices[0].quantized, layout);
  auto whole = std::make_shared<Repacked>();
  whole->scheme = layout.scheme;
  whole->own_codes.resize(all.size() * first->codes.size());
  whole->own_scales.resize(all.size() * first->scales.size());
  whole->offsets.resize(all.size() * first->offsets.size());
  in_parallel(std::ssize(all), std::ssize(all) * all[0]->rows * all[0]->columns, [&](int64_t i) {
    const auto part = i == 0 ? first : repack_as(matrices[i].quantized, layout);
    put_part(part->codes, i, whole->own_codes);
    put_part(part->scales, i, whole->own_scales);
    put_part(std::as_bytes(std::span(part->offsets)), i, whole->offsets);
  });
  whole->codes = std::as_bytes(std::span(whole->own_codes));
  whole->scales = std::as_bytes(std::span(whole->own_scales));
  if (layout.scheme.tensor_scale_type != TENON_TYPE_NONE) {
    std::ranges::transform(all, std::back_inserter(whole->factors), &QuantizedMatrix::factor);
  }
  return whole;
}

}  // namespace tenon::models
