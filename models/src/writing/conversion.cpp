#include "writing/conversion.hpp"

#include <algorithm>
#include <cstring>

#include "files/magnitudes.hpp"
#include "quantized/matrix.hpp"

namespace tenon::models {
namespace {

constexpr int64_t kMxfp4Block = 32;

Weight with_bytes(const Weight& like, Shape shape, std::string bytes) {
  const auto owner = std::make_shared<const std::string>(std::move(bytes));
  return {like.type, like.format, std::move(shape), *owner, owner, like.type_name};
}

Weight weight_of_floats(Shape shape, const std::vector<float>& values) {
  return with_bytes({TENON_TYPE_F32, 0, {}, {}, {}, "F32"}, std::move(shape),
                    {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(float)});
}

/// Part `number` of `count` equal ones, as a matrix.
Weight part_of(Weight whole, int64_t number, int64_t count, int64_t rows) {
  const size_t bytes = whole.bytes.size() / count;
  whole.bytes = whole.bytes.substr(number * bytes, bytes);
  whole.shape = {rows, whole.shape.back()};
  return whole;
}

/// A GGUF block has its exponent, and then value i of its first half beside that of its second.
Weight mxfp4_blocks(const QuantizedMatrix& matrix, int64_t first_row, int64_t rows) {
  constexpr int64_t kHalf = kMxfp4Block / 2;
  std::string blocks;
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    for (int64_t group = 0; group < matrix.groups(); ++group) {
      const char* pairs = &matrix.codes.tensor().bytes[(row * matrix.groups() + group) * kHalf];
      const auto code = [&](int64_t i) { return pairs[i / 2] >> i % 2 * 4 & 15; };
      blocks += *matrix.scales.stored(row, group);
      for (int64_t i = 0; i < kHalf; ++i) {
        blocks += static_cast<char>(code(i) | code(kHalf + i) << 4);
      }
    }
  }
  return with_bytes({TENON_TYPE_F32, TENON_FORMAT_MXFP4, {}, {}, {}, "MXFP4"},
                    {rows, matrix.columns}, std::move(blocks));
}

Conversion with_each_piece(Conversion conversion, std::function<Weight(const Weight&)> change) {
  conversion.piece = [old = conversion.piece, change = std::move(change)](int64_t number) {
    return change(old(number));
  };
  return conversion;
}

/// A matrix whose element at (row, column) is the old element of number `source(row, column)`.
template <class Source>
Weight with_elements_moved(const Weight& matrix, int64_t rows, int64_t columns, Source source) {
  const size_t size = matrix.type == TENON_TYPE_F32 ? 4 : matrix.type == TENON_TYPE_F8_E4M3 ? 1 : 2;
  std::string bytes(rows * columns * size, 0);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      std::memcpy(&bytes[(row * columns + column) * size],
                  &matrix.bytes[source(row, column) * size], size);
    }
  }
  return with_bytes(matrix, {rows, columns}, std::move(bytes));
}

}  // namespace

bool Conversion::takes(const Weight& source) {
  const QuantizedMatrix* matrix = source.quantized.get();
  return matrix == nullptr ||
         (source.shape.size() == 3 && !source.parts && matrix->float_type == TENON_TYPE_F4_E2M1 &&
          matrix->group == kMxfp4Block && matrix->scales.tensor.type == TENON_TYPE_E8M0);
}

Conversion Conversion::of(std::string name, const Weight& source) {
  Conversion made{
      std::move(name), source.shape, source.format, false, 1, [source](int64_t) { return source; }};
  if (source.parts) {
    made.piece_count = std::ssize(*source.parts);
    made.piece = [source](int64_t number) { return (*source.parts)[number]; };
  } else if (source.quantized) {
    made.format = TENON_FORMAT_MXFP4;
    made.keeps_format = true;
    made.piece_count = source.shape[0];
    made.piece = [source](int64_t number) {
      return mxfp4_blocks(*source.quantized, number * source.shape[1], source.shape[1]);
    };
  } else if (source.shape.size() == 3) {
    made.piece_count = source.shape[0];
    made.piece = [source](int64_t number) {
      return part_of(source, number, source.shape[0], source.shape[1]);
    };
  }
  return made;
}

Conversion Conversion::of(std::string name, std::vector<float> values) {
  return of(std::move(name), weight_of_floats({std::ssize(values)}, values));
}

Conversion Conversion::named(std::string other) const {
  Conversion changed = *this;
  changed.name = std::move(other);
  return changed;
}

Conversion Conversion::reshaped(Shape other) const {
  Conversion changed = *this;
  changed.shape = std::move(other);
  return changed;
}

Conversion Conversion::stacked(int64_t count) const {
  Conversion changed = reshaped({count, shape[0] / count, shape[1]});
  changed.piece_count = count;
  changed.piece = [whole = piece, count, rows = shape[0] / count](int64_t number) {
    return part_of(whole(0), number, count, rows);
  };
  return changed;
}

Conversion Conversion::transposed() const {
  Conversion changed = with_each_piece(*this, [](const Weight& matrix) {
    const int64_t length = matrix.shape[1];
    return with_elements_moved(matrix, length, matrix.shape[0],
                               [=](int64_t row, int64_t column) { return column * length + row; });
  });
  std::swap(changed.shape[shape.size() - 2], changed.shape.back());
  return changed;
}

Conversion Conversion::with_columns(std::vector<int64_t> order) const {
  Conversion changed = with_each_piece(*this, [order](const Weight& matrix) {
    const int64_t length = matrix.shape[1];
    return with_elements_moved(
        matrix, matrix.shape[0], std::ssize(order),
        [&](int64_t row, int64_t column) { return row * length + order[column]; });
  });
  changed.shape.back() = std::ssize(order);
  return changed;
}

Conversion Conversion::with_rows(std::vector<int64_t> order) const {
  Conversion changed = with_each_piece(*this, [order](const Weight& matrix) {
    const size_t size = matrix.bytes.size() / matrix.shape[0];
    std::string bytes;
    bytes.reserve(order.size() * size);
    for (const int64_t row : order) {
      bytes += matrix.bytes.substr(row * size, size);
    }
    Shape picked = matrix.shape;
    picked[0] = std::ssize(order);
    return with_bytes(matrix, picked, std::move(bytes));
  });
  changed.shape[shape.size() == 3 ? 1 : 0] = std::ssize(order);
  return changed;
}

Conversion Conversion::with_values(const std::function<double(double)>& change) const {
  return with_each_piece(*this, [change](const Weight& plain) {
    std::vector<float> values = floats_of(plain);
    std::ranges::transform(values, values.begin(),
                           [&](float each) { return static_cast<float>(change(each)); });
    return weight_of_floats(plain.shape, values);
  });
}

std::vector<int64_t> numbers_from(int64_t first, int64_t count, int64_t step) {
  std::vector<int64_t> numbers(count);
  for (int64_t i = 0; i < count; ++i) {
    numbers[i] = first + i * step;
  }
  return numbers;
}

}  // namespace tenon::models
