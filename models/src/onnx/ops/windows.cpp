// Convolutions and pooling. Each gathers its windows with the channels last, and leaves its result
// so.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "onnx/call.hpp"

namespace tenon::models::onnx {
namespace {

constexpr int64_t kMostPlaces = int64_t{1} << 28;

/// How windows lie along one spatial axis.
struct Sweep {
  int64_t input;
  int64_t kernel;
  int64_t stride;
  int64_t dilation;
  int64_t before;
  int64_t after;
  int64_t output = 0;

  int64_t reach() const { return (kernel - 1) * dilation + 1; }
  void share_padding(int64_t total, bool more_after) {
    before = more_after ? total >> 1 : total - (total >> 1);
    after = total - before;
  }
};

class Windows {
 public:
  Windows(const Call& c, Term x, const Dims& kernel, bool transposed)
      : x_(std::move(x)), transposed_(transposed) {
    const size_t count = kernel.size();
    require(count > 0 && x_.rank() == std::ssize(kernel) + 2, "its kernel does not suit its input");
    const auto list = [&](std::string_view name, size_t length, int64_t least) {
      Shape values = c.list(name, Shape(length, least));
      require(values.size() == length &&
                  std::ranges::all_of(
                      values, [&](int64_t each) { return each >= least && each <= kMostPlaces; }),
              "its ", name, " must be ", length, " numbers from ", least, " to 2^28");
      return values;
    };
    const Shape pads = list("pads", 2 * count, 0);
    const std::string_view padding =
        c.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
    for (size_t i = 0; i < count; ++i) {
      Sweep s{fixed(x_.shape[2 + i]),         fixed(kernel[i]), list("strides", count, 1)[i],
              list("dilations", count, 1)[i], pads[i],          pads[count + i]};
      require(s.kernel > 0 && s.kernel <= kMostPlaces && s.input <= kMostPlaces,
              "its kernel or its input has a size out of range");
      if (transposed) {
        const int64_t full =
            s.stride * (s.input - 1) + list("output_padding", count, 0)[i] + s.reach();
        if (c.has("output_shape") || padding.starts_with("SAME")) {
          const int64_t excess = full - (c.has("output_shape") ? list("output_shape", count, 0)[i]
                                                               : s.input * s.stride);
          s.share_padding(std::max<int64_t>(excess, 0), padding == "SAME_UPPER");
          s.after += std::min<int64_t>(excess, 0);
        }
        s.output = full - s.before - s.after;
      } else {
        lay_out(s, padding, c.flag("ceil_mode"));
      }
      sweeps_.push_back(s);
      outputs_.push_back(s.output);
      kernel_.push_back(s.kernel);
    }
    require(count_of(std::array{count_of(outputs_), count_of(kernel_)}) <= kMostPlaces,
            "its windows have more than 2^28 places");
  }

  /// [batch, windows, places in a window, channels], with zeros outside the input.
  Term patches() const {
    Builder& builder = *x_.builder;
    const Dims shape{x_.shape[0], count_of(outputs_), count_of(kernel_), x_.shape[1]};
    if (tiles_the_input()) {
      Dims split = x_.sizes(0, 2);
      Axes order{0};
      for (const Sweep& s : sweeps_) {
        order.insert(order.begin() + static_cast<int>(split.size() / 2),
                     static_cast<int>(split.size()));
        order.push_back(static_cast<int>(split.size() + 1));
        split = joined(split, {s.output, s.kernel});
      }
      order.push_back(1);
      return reshape(permute(reshape(x_, split), order), shape);
    }
    const Term& at = places();
    const Term area = builder.size(builder.sizes.product(x_.sizes(2, x_.rank())));
    const Term rows =
        select(0 <= at, builder.iota(x_.shape[0], 2) * area + cast(at, TENON_TYPE_I64), -1);
    return gather(flattened(moved(x_, 1, -1), x_.rank() - 1), rows);
  }

  /// i32[windows, places in a window]: the element of an input's channel, or else -1 in the padding
  /// and -2 past it.
  const Term& places() const {
    if (places_) {
      return places_;
    }
    const int64_t size = count_of(kernel_);
    x_.builder->spend(count_of(outputs_) * size * sizeof(int32_t));
    std::vector<int32_t> table(count_of(outputs_) * size);
    for (int64_t i = 0; i < std::ssize(table); ++i) {
      table[i] = static_cast<int32_t>(place_of(i / size, i % size));
    }
    places_ = x_.builder->term(
        x_.builder->graph.constant("", {count_of(outputs_), size}, std::move(table)));
    return places_;
  }

  /// From rows of channels, one for each window.
  Term as_image(const Term& rows) const {
    return moved(reshape(rows, joined(joined({x_.shape[0]}, {outputs_.begin(), outputs_.end()}),
                                      {rows.size(-1)})),
                 -1, 1);
  }

 private:
  static void lay_out(Sweep& s, std::string_view padding, bool rounds_up) {
    if (padding.starts_with("SAME")) {
      s.output = (s.input + s.stride - 1) / s.stride;
      s.share_padding(std::max<int64_t>((s.output - 1) * s.stride + s.reach() - s.input, 0),
                      padding == "SAME_UPPER");
      return;
    }
    rounds_up = rounds_up && padding != "VALID";
    const int64_t room = s.input + s.before + s.after - s.reach() + (rounds_up ? s.stride - 1 : 0);
    require(room >= 0, "its window is larger than its padded input");
    s.output = room / s.stride + 1;
    s.output -= rounds_up && (s.output - 1) * s.stride >= s.input + s.before ? 1 : 0;
  }

  bool tiles_the_input() const {
    return !transposed_ && 2 * sweeps_.size() + 2 <= TENON_MAX_RANK &&
           std::ranges::all_of(sweeps_, [](const Sweep& s) {
             return s.stride == s.kernel && s.dilation == 1 && s.before == 0 &&
                    s.output * s.kernel == s.input;
           });
  }

  int64_t place_of(int64_t window, int64_t within) const {
    int64_t place = 0;
    int64_t stride = 1;
    int64_t outside = 0;
    for (auto s = sweeps_.rbegin(); s != sweeps_.rend();
         window /= s->output, within /= s->kernel, ++s) {
      const int64_t tap = within % s->kernel * s->dilation - s->before;
      const int64_t spread = window % s->output - tap;
      const int64_t at = !transposed_              ? window % s->output * s->stride + tap
                         : spread % s->stride == 0 ? spread / s->stride
                                                   : -1;
      outside = std::min<int64_t>(outside, at >= 0 && at < s->input   ? 0
                                           : at < s->input + s->after ? -1
                                                                      : -2);
      place += outside == 0 ? at * stride : 0;
      stride *= s->input;
    }
    return outside != 0 ? outside : place;
  }

  Term x_;
  bool transposed_;
  std::vector<Sweep> sweeps_;
  Shape outputs_;
  Shape kernel_;
  mutable Term places_;
};

/// `product` takes [groups, rows, terms] and [groups, terms, filters of a group].
Term convolved(const Call& c, const Term& patches, bool transposed,
               const std::function<Term(const Term&, const Term&)>& product) {
  Sizes& sizes = c.builder.sizes;
  const Dim groups = c.integer("group", 1);
  const Dim rows = sizes.product(patches.sizes(0, 2));
  const Dim channels = sizes.divide(patches.shape[3], groups);
  const Dim terms = sizes.product(Dims{patches.shape[2], channels});
  const Term left =
      reshape(moved(reshape(patches, {rows, patches.shape[2], groups, channels}), 2, 0),
              {groups, rows, terms});
  const Term weights =
      reshape(c[1], {groups, sizes.divide(c[1].shape[0], groups), c[1].shape[1], patches.shape[2]});
  const Term by_filter = permute(weights, transposed ? Axes{0, 2, 3, 1} : Axes{0, 1, 3, 2});
  const Term right = moved(reshape(by_filter, {groups, by_filter.shape[1], terms}), 2, 1);
  return flattened(moved(product(left, right), 0, 1), 1);
}

Dims kernel_of(const Call& c) {
  require(c[1].rank() > 2, "its weights need a spatial axis");
  return c[1].sizes(2, c[1].rank());
}

Term conv_op(const Call& c, bool transposed) {
  const Windows windows(c, as_factor(c[0]), kernel_of(c), transposed);
  const Term sums = convolved(c, windows.patches(), transposed,
                              [](const Term& a, const Term& b) { return matmul(a, b); });
  return windows.as_image(c.optional(2) ? sums + c[2] : sums);
}

/// The padding holds the input's zero point.
Term conv_integer_op(const Call& c) {
  const Windows windows(c, c[0], kernel_of(c), false);
  const Term zero = c.optional(2) ? reshape(c[2], {}) : Term{};
  const Term patches = zero ? select(0 <= unsqueezed(windows.places(), 2), windows.patches(), zero)
                            : windows.patches();
  return windows.as_image(convolved(c, patches, false, [&](const Term& a, const Term& b) {
    const Term zeros =
        !c.optional(3)
            ? Term{}
            : reshape(c[3], c[3].count() == 1 ? Dims{} : Dims{b.shape[0], 1, b.shape[2]});
    return c.as("MatMulInteger", {a, b, zero, zeros})[0];
  }));
}

/// `pool` takes the patches, and the places of a window as [windows, places, 1]. It reduces axis 2.
Lower pooling(std::function<Term(const Call&, const Term&, const Term&)> pool) {
  return in_f32([pool = std::move(pool)](const Call& c) {
    const Shape& kernel = c.attribute("kernel_shape").integers;
    const Windows windows(c, c[0], {kernel.begin(), kernel.end()}, false);
    return windows.as_image(
        cast(pool(c, windows.patches(), unsqueezed(windows.places(), 2)), c[0].type));
  });
}

Term average_pool(const Call& c, const Term& patches, const Term& places) {
  const Term counted = (c.flag("count_include_pad") ? -1 : 0) <= places;
  return reduce("sum", patches, 2) / reduce("sum", cast(counted, TENON_TYPE_F32), 1);
}

Term lp_pool(const Call& c, const Term& x, const Axes& axes) {
  const auto power = [&](const Term& base, long double exponent) {
    return map("pow", {base, c.builder.scalar(base.type, exponent)});
  };
  const int64_t p = c.integer("p", 2);
  return power(reduce("sum", power(abs(x), p), axes), 1.0L / p);
}

Axes spatial_axes(const Term& x) {
  Axes axes(std::max(x.rank() - 2, 0));
  std::iota(axes.begin(), axes.end(), 2);
  return axes;
}

}  // namespace

void add_window_ops(OpTable& ops) {
  ops["Conv"] = {"auto_pad dilations group kernel_shape pads strides",
                 [](const Call& c) { return conv_op(c, false); }};
  ops["ConvInteger"] = {ops["Conv"].attributes, conv_integer_op};
  ops["ConvTranspose"] = {
      "auto_pad dilations group kernel_shape pads strides output_padding output_shape",
      [](const Call& c) { return conv_op(c, true); }};
  ops["MaxPool"] = {"auto_pad ceil_mode dilations kernel_shape pads strides storage_order",
                    pooling([](const Call&, const Term& patches, const Term& places) {
                      return reduce("max",
                                    select(0 <= places, patches, range_of(patches.type).first), 2);
                    })};
  ops["AveragePool"] = {"auto_pad ceil_mode dilations kernel_shape pads strides count_include_pad",
                        pooling(average_pool)};
  ops["LpPool"] = {"auto_pad ceil_mode dilations kernel_shape pads strides p",
                   pooling([](const Call& c, const Term& patches, const Term&) {
                     return lp_pool(c, patches, {2});
                   })};
  ops["GlobalMaxPool"] = {"",
                          [](const Call& c) { return reduce("max", c[0], spatial_axes(c[0])); }};
  ops["GlobalAveragePool"] = {
      "", [](const Call& c) { return reduce("mean", c[0], spatial_axes(c[0])); }};
  ops["GlobalLpPool"] = {
      "p", in_f32([](const Call& c) { return lp_pool(c, c[0], spatial_axes(c[0])); })};
}

}  // namespace tenon::models::onnx
