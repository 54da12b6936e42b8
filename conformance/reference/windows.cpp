// Where windows lie, and pools.
#include "reference/step.hpp"

namespace tenon::reference {

std::vector<int64_t> pixels_of_window(const Step& step, int64_t result) {
  const std::vector<int64_t>& from = step.in(0).shape;
  const std::vector<int64_t>& to = step.out().shape;
  std::vector<int64_t> place(to.size() - 1);
  for (size_t axis = place.size(); axis-- > 0; result /= to[axis]) {
    place[axis] = result % to[axis];
  }
  std::vector<int64_t> pixels{place[0]};
  for (uint32_t axis = 1; axis < place.size(); ++axis) {
    const auto of = [&](TenonAttributeKey key) { return step.attribute(key + axis - 1).integer; };
    std::vector<int64_t> finer;
    for (const int64_t outer : pixels) {
      for (int64_t tap = 0; tap < of(TENON_ATTRIBUTE_TAPS); ++tap) {
        const int64_t at = place[axis] * of(TENON_ATTRIBUTE_STRIDE) - of(TENON_ATTRIBUTE_PADDING) +
                           tap * of(TENON_ATTRIBUTE_DILATION_OF_AXIS);
        finer.push_back(outer >= 0 && at >= 0 && at < from[axis] ? outer * from[axis] + at : -1);
      }
    }
    pixels = std::move(finer);
  }
  return pixels;
}

void pool(const Step& step) {
  const int64_t channels = step.out().shape.back();
  for (int64_t start = 0; start < std::ssize(step.out().elements); start += channels) {
    const std::vector<int64_t> pixels = pixels_of_window(step, start / channels);
    for (int64_t channel = 0; channel < channels; ++channel) {
      std::vector<Number> inside;
      for (const int64_t pixel : pixels) {
        if (pixel >= 0) {
          inside.push_back(step.in(0).elements[pixel * channels + channel]);
        }
      }
      step.out().elements[start + channel] =
          reduced(inside, TENON_TYPE_F32, step.attribute(TENON_ATTRIBUTE_REDUCTION).integer,
                  step.correlated);
    }
  }
}

}  // namespace tenon::reference
