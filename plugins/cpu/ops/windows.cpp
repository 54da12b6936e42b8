// CONVOLUTION and POOL. A task takes a box of results and some of their channels. It copies its
// patch of the input, sums over that, and takes the sums through the MAP while they are in the
// cache. Convolutions use the matmul's kernels, whose rows are then windows of the patch.
#include <cmath>
#include <numeric>

#include "ops/squares.hpp"

namespace tenon::cpu {
namespace {

/// What a task's patch and sums take together, so that they stay in the second-level cache.
constexpr int64_t kCachedWords = 64 << 10;
constexpr int64_t kWidestTile = 1024;
constexpr int64_t kWindowTasksForThread = 4;

/// As memmove, to a lower address. For a few floats, a call would cost more than the copy.
void move_down(const float* source, int64_t count, float* target) {
  int64_t i = 0;
  for (std::array<float, 8> run{}; i + 8 <= count; i += 8) {
    std::memcpy(run.data(), source + i, sizeof(run));
    std::memcpy(target + i, run.data(), sizeof(run));
  }
  std::copy(source + i, source + count, target + i);
}

/// What both kinds share. The channels of the result come in `tiles`.
class Windows : public Operation {
 protected:
  Windows(const Setup& setup, int64_t pixel_words, int64_t columns, int64_t least_results,
          bool pairs, int64_t step = 1)
      : Operation(setup),
        step_(step),
        patch_(window_, most_results(), wanted_results(pixel_words, columns, least_results),
               pixel_words, pairs, step),
        sum_stride_(sdk::round_up(columns, kPanel)) {
    decline_aliases();
  }

  /// Runs `body(box, windows, part, thread)` for each box, and each of so many parts of it.
  template <class Body>
  void for_boxes(const Frame& frame, int64_t parts, Body body) const {
    const ImageSizes sizes = result_sizes(frame);
    frame.pool.run(box_count(frame) * parts, [&](int64_t task, int thread) {
      Box box;
      int64_t rest = task / parts;
      for (int axis = kImageAxes; axis-- > 0;) {
        const int64_t count = sdk::divide_up(sizes[axis], patch_.extent()[axis]);
        box[axis] = Range{0, sizes[axis]}.piece(
            rest % count, sdk::round_up(sdk::divide_up(sizes[axis], count), axis > 1 ? step_ : 1));
        rest /= count;
      }
      if (const int64_t windows = patch_.window_offsets(box, frame.at(offsets_, thread));
          windows > 0) {
        body(box, windows, task % parts, thread);
      }
    });
  }

  int64_t box_count(const Frame& frame) const {
    const ImageSizes sizes = result_sizes(frame);
    int64_t count = 1;
    for (int axis = 0; axis < kImageAxes; ++axis) {
      count *= sdk::divide_up(sizes[axis], patch_.extent()[axis]);
    }
    return count;
  }

  /// Takes the sums of a box, for these channels of the result, through the MAP.
  void finish(const Frame& frame, const Box& box, Range channels, float* sums) const {
    const ImageSizes sizes = result_sizes(frame);
    const int64_t width = frame[output_].size(-1);
    // Whole lines follow each other.
    const int64_t joined = box[3].count == sizes[3] ? box[2].count : 1;
    const int64_t length = joined * box[3].count;
    for (int64_t line = 0; line < box[0].count * box[1].count * box[2].count; line += joined) {
      const int64_t image = box[0].first + line / (box[1].count * box[2].count);
      const int64_t plane = image * sizes[1] + box[1].first + line / box[2].count % box[1].count;
      const int64_t pixel =
          (plane * sizes[2] + box[2].first + line % box[2].count) * sizes[3] + box[3].first;
      float* values = sums + line * box[3].count * sum_stride_;
      if (channels.count < width) {
        for (int64_t i = 0; i < length; ++i) {
          consume(frame, after_, {output_, values + i * sum_stride_},
                  {(pixel + i) * width + channels.first, channels.count});
        }
        continue;
      }
      // Whole pixels follow each other, and so make one run for the MAP.
      for (int64_t i = 1; width < sum_stride_ && i < length; ++i) {
        move_down(values + i * sum_stride_, width, values + i * width);
      }
      consume(frame, after_, {output_, values}, {pixel * width, length * width});
    }
  }

  /// The value outside of the input, as an I32 if it is an integer.
  uint32_t fill_of(const Frame& frame) const {
    const View* fill = frame.optional(node().input(2));
    return fill != nullptr ? sdk::load_element(TENON_TYPE_I8, fill->element(0)).bits : 0;
  }

  int64_t step_;  // of the last two sizes of a box
  int32_t input_ = node().inputs[0];
  int32_t output_ = node().outputs[0];
  sdk::Window window_ = sdk::Window::of(request, node());
  Patch patch_;
  int64_t sum_stride_;
  Scratch<float> words_ = reserve_for_each_thread<float>(patch_.words() + kPanel);
  Scratch<int32_t> offsets_ = reserve_for_each_thread<int32_t>(patch_.most_results());
  Scratch<float> sums_ =
      reserve_for_each_thread<float>(patch_.most_results() * sum_stride_ + kTileColumns);

 private:
  ImageSizes most_results() const {
    std::vector<int64_t> sizes;
    for (const sdk::Dim size : value(output_).shape) {
      sizes.push_back(request.largest(size));
    }
    return image_axes(sizes, value(output_).rank(), 1);
  }

  int64_t wanted_results(int64_t pixel_words, int64_t columns, int64_t least) const {
    constexpr int64_t kMost = 512;
    // A window's own share of the patch, and as much again for its edges.
    int64_t share = 2 * pixel_words;
    for (const sdk::Sweep& s : window_.sweeps) {
      share *= std::min(s.stride, s.taps);
    }
    int64_t all = 1;
    for (const int64_t size : most_results()) {
      all = std::min(all * std::min(size, kCachedWords), kCachedWords);
    }
    const int64_t even =
        all / (machine.pool.threads() == 1 ? 1 : kWindowTasksForThread * machine.pool.threads());
    return std::clamp(std::min(kCachedWords / (share + columns + 1), even), least, kMost);
  }

  ImageSizes result_sizes(const Frame& frame) const {
    return image_axes(frame[output_].geometry().shape, frame[output_].geometry().rank, 1);
  }

  std::optional<MapStage> after_ =
      MapStage::of(machine.tier, std::get<sdk::EpilogueForm>(form).after);
};

class Depthwise : public Windows {
 public:
  Depthwise(const Setup& setup, int64_t tile)
      : Windows(setup, tile, tile, kLeastResults, false), tile_(tile) {}

  void run(const Frame& frame) const override {
    const View* weights = frame.optional(node().input(1));
    for (int64_t tap = 0; weights != nullptr && tap < std::ssize(taps_); ++tap) {
      weights->read_run(tap * weights->stride(2), weights->stride(0), channels_,
                        frame.at(weights_) + tap * weight_stride_);
    }
    const WindowKernels& kernels = frame.tier.windows;
    const bool greatest = node().integer(TENON_ATTRIBUTE_REDUCTION) == TENON_REDUCE_MAXIMUM;
    const auto slide = greatest                                ? kernels.keep_greatest
                       : weights == nullptr                    ? kernels.add
                       : frame[input_].type() == TENON_TYPE_I8 ? kernels.multiply_integers
                                                               : kernels.multiply_floats;
    const uint32_t outside = greatest ? std::bit_cast<uint32_t>(-INFINITY) : fill_of(frame);
    for_boxes(frame, sdk::divide_up(channels_, tile_),
              [&](const Box& box, int64_t windows, int64_t part, int thread) {
                const Range channels = Range{0, channels_}.piece(part, tile_);
                patch_.fill(frame[input_], box, channels, outside, frame.at(words_, thread));
                slide({frame.at(words_, thread), frame.at(offsets_, thread), windows, taps_.data(),
                       std::ssize(taps_), frame.at(weights_) + channels.first, weight_stride_,
                       channels.count, frame.at(sums_, thread), sum_stride_});
                finish(frame, box, channels, frame.at(sums_, thread));
              });
  }

 private:
  static constexpr int64_t kLeastResults = 49;

  int64_t tile_;
  int64_t channels_ = largest(input_, -1);
  std::vector<int32_t> taps_ = patch_.tap_offsets();
  int64_t weight_stride_ = channels_ + kPanel;
  Scratch<float> weights_ = reserve_shared<float>(std::ssize(taps_) * weight_stride_);
};

/// The sizes of a group.
struct Filters {
  explicit Filters(const sdk::Value& weights)
      : groups(weights.size(0).factor),
        count(weights.size(1).factor),
        channels(weights.size(3).factor),
        integers(weights.type == TENON_TYPE_I8),
        pixel_words(std::max<int64_t>(integers ? sdk::divide_up(channels, 2) : channels, 1)),
        tile(even_tile(count)) {}

  static int64_t even_tile(int64_t count, int64_t widest = kWidestTile) {
    const int64_t tiles = std::max<int64_t>(sdk::divide_up(count, widest), 1);
    return sdk::round_up(std::max<int64_t>(sdk::divide_up(count, tiles), 1),
                         tiles > 1 ? kTileColumns : 1);
  }

  int64_t groups;
  int64_t count;
  int64_t channels;
  bool integers;
  int64_t pixel_words;
  int64_t tile;
};

class Convolution : public Windows {
 public:
  Convolution(const Setup& setup, const Filters& filters, bool squares)
      : Windows(setup, filters.pixel_words,
                sdk::round_up(filters.tile, setup.machine.tier.floats.tile_panels * kPanel),
                squares ? 2 * kLeastResults : kLeastResults, filters.integers, squares ? 2 : 1),
        filters_(filters) {
    if (squares) {
      squares_.emplace(*this, patch_, filters.pixel_words, filters.integers);
    }
    if (value(weights_).layout == 0 && filters.groups * filters.count > 0) {
      sdk::Value wide{.type = filters.integers ? TENON_TYPE_I8 : TENON_TYPE_F32};
      const int64_t depth = window_.taps() * filters.pixel_words * (filters.integers ? 2 : 1);
      own_layout_.emplace(PanelFormat::of(machine.tier, wide, depth).value_or(PanelFormat{}),
                          filters.groups, filters.count, depth);
      packed_ = reserve_shared<std::byte>(own_layout_->bytes());
      plain_ = reserve_for_each_thread<float>((kPanel + 1) * depth);
    }
  }

  void run(const Frame& frame) const override {
    const View& weights = frame[weights_];
    const std::optional<PanelLayout>& layout = own_layout_ ? own_layout_ : weights.storage().layout;
    const int64_t boxes = box_count(frame);
    if (!layout || boxes == 0) {
      return;
    }
    if (own_layout_) {
      frame.pool.run(layout->panel_count(),
                     [&](int64_t panel, int thread) { pack(frame, *layout, panel, thread); });
    }
    int32_t* word_offsets = frame.at(word_offsets_);
    for (size_t tap = 0; tap < taps_.size(); ++tap) {
      std::iota(word_offsets + tap * filters_.pixel_words,
                word_offsets + (tap + 1) * filters_.pixel_words, taps_[tap]);
    }
    const std::byte* packed = own_layout_ ? frame.at(packed_) : weights.source().data;
    // Few boxes are shared out by their filters, and each task then copies the patch for itself.
    const int64_t threads = frame.pool.threads();
    const int64_t cuts =
        threads == 1 ? 1 : sdk::divide_up(kWindowTasksForThread * threads, boxes * filters_.groups);
    const int64_t share = sdk::round_up(sdk::divide_up(filters_.count, cuts), 2 * kTileColumns);
    const int64_t shares = sdk::divide_up(filters_.count, share);
    for_boxes(frame, filters_.groups * shares,
              [&](const Box& box, int64_t windows, int64_t part, int thread) {
                const int64_t group = part / shares;
                const LeftRows left{.count = windows,
                                    .words = words_of(frame, thread, box, group),
                                    .row_offsets = frame.at(offsets_, thread),
                                    .word_offsets = word_offsets};
                for_pieces(
                    Range{group * filters_.count, filters_.count}.piece(part % shares, share),
                    sum_stride_, [&](Range columns) {
                      const Tile tile{.left = left,
                                      .columns = columns,
                                      .sums = frame.at(sums_, thread),
                                      .sum_stride = sum_stride_};
                      const Panels panels{*layout, packed, layout->panel_of(columns.first),
                                          sdk::divide_up(columns.count, kPanel)};
                      if (!squares_ || !squares_->multiply(frame, thread, box, tile, panels)) {
                        multiply_panels(frame.tier, tile, panels);
                      }
                      finish(frame, box, columns, tile.sums);
                    });
              });
  }

 private:
  /// With fewer, the weights of a large convolution would come from memory too often.
  static constexpr int64_t kLeastResults = 98;

  /// The words that a box's windows read in a group.
  float* words_of(const Frame& frame, int thread, Box box, int64_t group) const {
    const Range channels{group * filters_.channels, filters_.channels};
    if (const float* pixels = patch_.in_place(frame[input_], box, frame.at(offsets_, thread))) {
      return const_cast<float*>(pixels) + channels.first;
    }
    float* words = frame.at(words_, thread);
    std::fill_n(words, channels.count == 0 ? patch_.words() : 0, 0.0F);
    for (Range& results : std::span(box).last(2)) {
      results.count = sdk::round_up(results.count, step_);
    }
    patch_.fill(frame[input_], box, channels, (fill_of(frame) & UINT16_MAX) * 0x10001, words);
    if (squares_) {
      squares_->prepare(frame, thread, box, words);
    }
    return words;
  }

  /// Packs weights that are not, as F32, or as I8 with an even number for each tap.
  void pack(const Frame& frame, const PanelLayout& layout, int64_t panel, int thread) const {
    const int64_t depth = layout.depth();
    const int64_t padded = depth / window_.taps();
    const int64_t first = layout.first_row(panel);
    const int64_t rows = std::min(kPanel, filters_.count - first % filters_.count);
    float* plain = frame.at(plain_, thread);
    std::fill_n(plain, rows * depth, 0.0F);
    for (int64_t tap = 0; tap < rows * window_.taps(); ++tap) {
      frame[weights_].read({(first * window_.taps() + tap) * filters_.channels, filters_.channels},
                           plain + tap * padded);
    }
    auto* bytes = reinterpret_cast<std::byte*>(plain);
    for (int64_t i = 0; filters_.integers && i < rows * depth; ++i) {
      bytes[i] = static_cast<std::byte>(std::bit_cast<uint32_t>(plain[i]));
    }
    layout.pack({bytes}, 0, depth, panel, frame.at(packed_));
  }

  Filters filters_;
  int32_t weights_ = node().inputs[1];
  std::vector<int32_t> taps_ = patch_.tap_offsets();
  Scratch<int32_t> word_offsets_ =
      reserve_shared<int32_t>(std::ssize(taps_) * filters_.pixel_words);
  std::optional<Squares> squares_;
  std::optional<PanelLayout> own_layout_;
  Scratch<std::byte> packed_;
  Scratch<float> plain_;
};

}  // namespace

OperationPointer make_windows(const Setup& setup) {
  const sdk::Node& node = setup.node();
  if (!sdk::is_depthwise(setup.request, node)) {
    return std::make_shared<Convolution>(setup, Filters(setup.request.values[node.inputs[1]]),
                                         Squares::suit(setup.request, node));
  }
  if (node.op == TENON_OP_CONVOLUTION && setup.request.values[node.inputs[1]].layout != 0) {
    sdk::decline("the weights of a depthwise convolution are never packed");
  }
  const int64_t channels = setup.request.values[node.inputs[0]].size(-1).factor;
  return std::make_shared<Depthwise>(setup, Filters::even_tile(channels, kWidestTile));
}

}  // namespace tenon::cpu
