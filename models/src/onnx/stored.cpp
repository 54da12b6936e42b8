#include "onnx/stored.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "error.hpp"

namespace tenon::models::onnx {
namespace {

constexpr std::array<ElementType, 27> kElementTypes{{
    {"no tensor"},
    {"f32", TENON_TYPE_F32, 32},
    {"u8", TENON_TYPE_U8, 8},
    {"i8", TENON_TYPE_I8, 8},
    {"u16", TENON_TYPE_U16, 16},
    {"i16", TENON_TYPE_I16, 16},
    {"i32", TENON_TYPE_I32, 32},
    {"i64", TENON_TYPE_I64, 64},
    {"string"},
    {"bool", TENON_TYPE_BOOL, 8},
    {"f16", TENON_TYPE_F16, 16},
    {"f64", TENON_TYPE_F64, 64},
    {"u32", TENON_TYPE_U32, 32},
    {"u64", TENON_TYPE_U64, 64},
    {"complex64"},
    {"complex128"},
    {"bf16", TENON_TYPE_BF16, 16},
    {"f8_e4m3", TENON_TYPE_F8_E4M3, 8},
    {"f8_e4m3fnuz"},
    {"f8_e5m2", TENON_TYPE_F8_E5M2, 8},
    {"f8_e5m2fnuz"},
    {"u4", TENON_TYPE_U8, 4},
    {"i4", TENON_TYPE_I8, 4},
    {"f4_e2m1"},
    {"e8m0"},
    {"u2"},
    {"i2"},
}};

template <class Element>
Element element_at(std::span<const std::byte> bytes, int64_t index) {
  Element element;
  std::memcpy(&element, &bytes[index * sizeof element], sizeof element);
  return element;
}

float widened_half(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const auto fraction = static_cast<float>(bits & 1023);
  const float magnitude = exponent == 0   ? std::ldexp(fraction, -24)
                          : exponent < 31 ? std::ldexp(1024 + fraction, exponent - 25)
                          : fraction == 0 ? INFINITY
                                          : NAN;
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

}  // namespace

ElementType ElementType::numbered(int64_t number) {
  return number >= 0 && number < std::ssize(kElementTypes) ? kElementTypes[number]
                                                           : ElementType{"an unknown type"};
}

ElementType ElementType::of(TenonType type) {
  return *std::ranges::find(kElementTypes, type, &ElementType::type);
}

int64_t count_of(std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) {
    require(size >= 0, "a size is negative");
    require(!__builtin_mul_overflow(count, size, &count) && count < int64_t{1} << 48,
            "a tensor is too large");
  }
  return count;
}

std::string derived_key(std::string_view step, std::initializer_list<const Stored*> sources) {
  std::string key = text("tenon:", step);
  for (const Stored* source : sources) {
    if (source->key.empty()) {
      return "";
    }
    key += text(" (", source->key, " as ", source->element.name);
    for (const int64_t size : source->shape) {
      key += text(" ", size);
    }
    key += ")";
  }
  return key;
}

Stored Stored::of(TenonType type, Shape shape, std::vector<std::byte> bytes) {
  const auto kept = std::make_shared<std::vector<std::byte>>(std::move(bytes));
  return {"", ElementType::of(type), std::move(shape), *kept, kept};
}

Stored Stored::read(const TenonTensor* tensor) {
  const TenonTensorInfo& info = *tenon_tensor_info(tensor);
  std::vector<std::byte> bytes(info.bytes);
  if (!bytes.empty()) {
    check(tenon_tensor_read(tensor, bytes.data(), bytes.size()));
  }
  return of(info.type, {info.shape, info.shape + info.rank}, std::move(bytes));
}

long double Stored::at(int64_t index) const {
  if (element.bits == 4) {
    const int code = element_at<uint8_t>(bytes, index / 2) >> (index % 2 * 4) & 15;
    return element.type == TENON_TYPE_I8 ? (code ^ 8) - 8 : code;
  }
  switch (element.type) {
    case TENON_TYPE_F32:
      return element_at<float>(bytes, index);
    case TENON_TYPE_F16:
      return widened_half(element_at<uint16_t>(bytes, index));
    case TENON_TYPE_BF16:
      return std::bit_cast<float>(uint32_t{element_at<uint16_t>(bytes, index)} << 16);
    case TENON_TYPE_BOOL:
      return element_at<uint8_t>(bytes, index) != 0 ? 1 : 0;
    case TENON_TYPE_U8:
      return element_at<uint8_t>(bytes, index);
    case TENON_TYPE_I8:
      return element_at<int8_t>(bytes, index);
    case TENON_TYPE_I16:
      return element_at<int16_t>(bytes, index);
    case TENON_TYPE_I32:
      return element_at<int32_t>(bytes, index);
    case TENON_TYPE_I64:
      return element_at<int64_t>(bytes, index);
    case TENON_TYPE_F64:
      return element_at<double>(bytes, index);
    case TENON_TYPE_U16:
      return element_at<uint16_t>(bytes, index);
    case TENON_TYPE_U32:
      return element_at<uint32_t>(bytes, index);
    case TENON_TYPE_U64:
      return element_at<uint64_t>(bytes, index);
    default:
      throw Error(TENON_INVALID_ARGUMENT, text(name, " cannot be ", element.name));
  }
}

}  // namespace tenon::models::onnx
