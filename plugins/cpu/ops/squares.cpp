#include "ops/squares.hpp"

namespace tenon::cpu {
namespace {

constexpr int64_t kSquareTaps = 9;

/// Calls `visit(number, image, y, x)` for the first window of each square of a box.
template <class Visit>
int64_t for_squares(const Box& box, Visit visit) {
  int64_t number = 0;
  for (int64_t image = 0; image < box[0].count; ++image) {
    for (int64_t y = 0; y < box[2].count; y += 2) {
      for (int64_t x = 0; x < box[3].count; x += 2) {
        visit(number++, image, y, x);
      }
    }
  }
  return number;
}

}  // namespace

bool Squares::suit(const sdk::Request& request, const sdk::Node& node) {
  constexpr int64_t kLeastWindows = 36;
  // Twice a sum of integers must fit I32 on its way.
  constexpr int64_t kMostIntegerChannels = 2048;
  const sdk::Window window = sdk::Window::of(request, node);
  const sdk::Value& weights = request.values[node.inputs[1]];
  const sdk::Value& output = request.values[node.outputs[0]];
  const int64_t channels = weights.size(3).factor;
  const auto is_plain = [](const sdk::Sweep& s) {
    return s.taps == 3 && s.stride == 1 && s.dilation == 1;
  };
  return window.sweeps.size() == 2 && std::ranges::all_of(window.sweeps, is_plain) &&
         std::min(request.largest(output.size(1)), request.largest(output.size(2))) > 3 &&
         request.largest(output.size(1)) > kLeastWindows / request.largest(output.size(2)) &&
         weights.size(1).factor >= kPanel && channels >= kPanel &&
         (weights.type == TENON_TYPE_I8 ? channels <= kMostIntegerChannels
                                        : request.precision != TENON_PRECISION_EXACT);
}

Squares::Squares(Operation& owner, const Patch& patch, int64_t pixel_words, bool pairs)
    : patch_(patch),
      kernels_(pairs ? owner.machine.tier.windows.pair_squares
                     : owner.machine.tier.windows.float_squares),
      pairs_(pairs),
      pixel_words_(pixel_words),
      columns_(owner.machine.tier.floats.tile_panels * kPanel),
      left_(owner.reserve_for_each_thread<float>(kSquarePoints * left_stride_)),
      right_(owner.reserve_for_each_thread<float>(kSquarePoints * right_stride_)),
      sums_(owner.reserve_for_each_thread<float>(kSquarePoints * sum_stride_)),
      widened_(owner.reserve_for_each_thread<float>(kSquareTaps * kPanel * kPanel)) {}

void Squares::prepare(const Frame& frame, int thread, const Box& box, const float* words) const {
  const ImageSizes& pitches = patch_.pitches();
  for_squares(box, [&](int64_t number, int64_t image, int64_t y, int64_t x) {
    kernels_.transform_pixels(words + image * pitches[0] + y * pitches[2] + x * pitches[3],
                              pitches[2], pitches[3], pixel_words_,
                              frame.at(left_, thread) + number * row_stride_, left_stride_);
  });
}

void Squares::transform_panel(const Frame& frame, int thread, const Panels& panels, int64_t number,
                              Range depth, float* points) const {
  const PanelFormat& format = panels.layout.format();
  const int64_t line_bytes = kPanel * format.unit_bytes;
  const std::byte* codes = panels[number].codes;
  if (format.element == TENON_TYPE_F32) {
    kernels_.transform_taps(reinterpret_cast<const float*>(codes) + depth.first * kPanel,
                            pixel_words_ * kPanel, depth.count * kPanel, points, right_stride_);
    return;
  }
  float* widened = frame.at(widened_, thread);
  for_pieces(depth, kPanel, [&](Range part) {
    const int64_t words = part.count * kPanel;
    for (int64_t tap = 0; tap < kSquareTaps; ++tap) {
      const std::byte* source = codes + (tap * pixel_words_ + part.first) * line_bytes;
      if (pairs_) {
        frame.tier.floats.widen_pairs(source, 2 * words, widened + tap * words);
      } else {
        frame.tier.elements.widen(format.element, source, words, widened + tap * words);
      }
    }
    kernels_.transform_taps(widened, words, words, points + (part.first - depth.first) * kPanel,
                            right_stride_);
  });
}

bool Squares::multiply(const Frame& frame, int thread, const Box& box, const Tile& tile,
                       const Panels& panels) const {
  const FloatKernels& floats = frame.tier.floats;
  const int64_t squares = for_squares(box, [](auto...) {});
  const int64_t line_bytes = kPanel * panels.layout.format().unit_bytes;
  float* right = frame.at(right_, thread);
  float* sums = frame.at(sums_, thread);
  bool finite = true;
  for_pieces({0, panels.count}, floats.tile_panels, [&](Range some) {
    for_pieces({0, pixel_words_}, kDepth, [&](Range depth) {
      for (int64_t i = 0; i < some.count; ++i) {
        transform_panel(frame, thread, panels, some.first + i, depth,
                        right + i * depth.count * kPanel);
      }
      const bool ends = depth.end() == pixel_words_;
      const int64_t next = ends ? some.end() : some.first;
      for (int64_t point = 0; point < kSquarePoints; ++point) {
        // Each of the first products fetches a tap of the next weights.
        Upcoming upcoming;
        if (point < kSquareTaps && panels.first + next < panels.layout.panel_count()) {
          upcoming = {
              panels[next].codes + (point * pixel_words_ + (ends ? 0 : depth.end())) * line_bytes,
              kSquareTaps * pixel_words_ * line_bytes, std::min(kDepth, pixel_words_) * line_bytes};
        }
        (pairs_ ? floats.multiply_pairs : floats.multiply_tile)(
            {.left = frame.at(left_, thread) + point * left_stride_ + depth.first,
             .row_stride = row_stride_,
             .depth_stride = 1,
             .panels = right + point * right_stride_,
             .panel_stride = some.count > 1 ? depth.count * kPanel : 0,
             .sums = sums + point * sum_stride_,
             .sum_row_stride = columns_,
             .sum_panel_stride = kPanel,
             .rows = squares,
             .depth = depth.count,
             .accumulate = depth.first > 0,
             .upcoming = upcoming});
      }
    });
    alignas(64) float unwanted[kTileColumns];
    for_squares(box, [&](int64_t number, int64_t image, int64_t y, int64_t x) {
      std::array<float*, 4> windows{};
      for (int i = 0; i < 4; ++i) {
        const int64_t row = (image * box[2].count + y + i / 2) * box[3].count + x + i % 2;
        const bool wanted = y + i / 2 < box[2].count && x + i % 2 < box[3].count;
        windows[i] = wanted ? tile.sums + row * tile.sum_stride + some.first * kPanel : unwanted;
      }
      finite &= kernels_.transform_sums(sums + number * columns_, sum_stride_, some.count * kPanel,
                                        windows.data());
    });
  });
  return finite;
}

}  // namespace tenon::cpu
