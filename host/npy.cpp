#include "npy.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>

namespace tenon::host {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kLongestHeader = 1 << 16;

/// NumPy's letter for a kind, and the size of an element.
constexpr std::array<std::pair<TenonType, std::string_view>, 15> kCodes{
    {{TENON_TYPE_F32, "f4"},
     {TENON_TYPE_F16, "f2"},
     {TENON_TYPE_BOOL, "b1"},
     {TENON_TYPE_I8, "i1"},
     {TENON_TYPE_U8, "u1"},
     {TENON_TYPE_I16, "i2"},
     {TENON_TYPE_I32, "i4"},
     {TENON_TYPE_I64, "i8"},
     {TENON_TYPE_F64, "f8"},
     {TENON_TYPE_U16, "u2"},
     {TENON_TYPE_U32, "u4"},
     {TENON_TYPE_U64, "u8"},
     {TENON_TYPE_BF16, "V2"},
     {TENON_TYPE_F8_E4M3, "V1"},
     {TENON_TYPE_F8_E5M2, "V1"}}};

std::string_view code_of(TenonType type) {
  return std::ranges::find(kCodes, type, &decltype(kCodes)::value_type::first)->second;
}

/// The header is a Python dictionary. This is the text from a key's value on.
std::string_view field(std::string_view header, std::string_view key) {
  const size_t start = header.find_first_not_of(": ", header.find(':', header.find(key)));
  if (start == std::string_view::npos) {
    throw std::runtime_error("its header has no " + std::string(key));
  }
  return header.substr(start);
}

std::string read_header(std::istream& file) {
  std::array<char, 8> start{};
  file.read(start.data(), start.size());
  if (std::string_view(start.data(), kMagic.size()) != kMagic) {
    throw std::runtime_error("it is no .npy file");
  }
  uint32_t length = 0;
  file.read(reinterpret_cast<char*>(&length), start[6] == 1 ? 2 : 4);
  std::string header(std::min<size_t>(length, kLongestHeader), '\0');
  if (!file.read(header.data(), std::ssize(header)) || length > kLongestHeader) {
    throw std::runtime_error("its header is cut short, or too long");
  }
  return header;
}

Shape read_shape(std::string_view tuple) {
  Shape shape;
  for (size_t at = 0; (at = tuple.find_first_not_of("(, L", at)) < tuple.find(')');) {
    const auto [end, error] =
        std::from_chars(tuple.data() + at, tuple.data() + tuple.size(), shape.emplace_back());
    if (error != std::errc() || shape.back() < 0 || shape.size() > TENON_MAX_RANK) {
      throw std::runtime_error("its shape is damaged, or has more than 8 axes");
    }
    at = end - tuple.data();
  }
  return shape;
}

std::vector<std::byte> from_column_major(const Array& array, size_t size) {
  std::vector<std::byte> rows(array.bytes.size());
  for (size_t i = 0; i < rows.size() / size; ++i) {
    size_t source = 0;
    size_t rest = i;
    for (auto length = array.shape.rbegin(); length != array.shape.rend(); rest /= *length++) {
      source = source * *length + rest % *length;
    }
    std::copy_n(&array.bytes[source * size], size, &rows[i * size]);
  }
  return rows;
}

Array read_array(std::istream& file, TenonType expected) {
  const std::string header = read_header(file);
  std::string_view type = field(header, "descr").substr(1);
  type = type.substr(0, type.find_first_of("'\""));
  const std::string_view code = type.substr(std::min<size_t>(type.size(), 1));
  const auto* known = std::ranges::find(kCodes, code, &decltype(kCodes)::value_type::second);
  if (known == kCodes.end()) {
    throw std::runtime_error("it holds NumPy's " + std::string(type) + ", and must hold " +
                             tenon_type_name(expected));
  }
  Array array{
      code == code_of(expected) ? expected : known->first, read_shape(field(header, "shape")), {}};
  const auto size = static_cast<size_t>(code[1] - '0');
  size_t due = size;
  for (const int64_t length : array.shape) {
    if (__builtin_mul_overflow(due, length, &due)) {
      throw std::runtime_error("its shape is too large");
    }
  }
  // In pieces, so that a header cannot ask for more memory than its file has.
  while (array.bytes.size() < due) {
    const size_t done = array.bytes.size();
    array.bytes.resize(std::min(due, 2 * done + kLongestHeader));
    if (!file.read(reinterpret_cast<char*>(&array.bytes[done]),
                   static_cast<std::streamsize>(array.bytes.size() - done))) {
      throw std::runtime_error("it is cut short: its shape needs " + std::to_string(due) +
                               " bytes");
    }
  }
  for (size_t at = 0; type[0] == '>' && at < due; at += size) {
    std::ranges::reverse(std::span(array.bytes).subspan(at, size));
  }
  if (field(header, "fortran_order").starts_with("True")) {
    array.bytes = from_column_major(array, size);
  }
  return array;
}

}  // namespace

Array read_npy(const std::filesystem::path& path, TenonType expected) {
  try {
    std::ifstream file(path, std::ios::binary);
    if (!file) {
      throw std::runtime_error(std::generic_category().message(errno));
    }
    return read_array(file, expected);
  } catch (const std::runtime_error& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

std::string npy_header(TenonType type, const Shape& shape) {
  constexpr size_t kPreamble = 10;
  std::string header =
      "{'descr': '<" + std::string(code_of(type)) + "', 'fortran_order': False, 'shape': (";
  for (const int64_t length : shape) {
    header += std::to_string(length) + ", ";
  }
  header += "), }";
  header.append(63 - (kPreamble + header.size()) % 64, ' ').push_back('\n');
  const std::string version_and_length{'\1', '\0', static_cast<char>(header.size() & 255),
                                       static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + version_and_length + header;
}

}  // namespace tenon::host
