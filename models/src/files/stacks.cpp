#include "files/stacks.hpp"

#include "error.hpp"
#include "quantized/matrix.hpp"

namespace tenon::models {
namespace {

bool stored_alike(const Weight& a, const Weight& b) {
  if (a.type_name != b.type_name || (a.quantized == nullptr) != (b.quantized == nullptr)) {
    return false;
  }
  const auto method = [](const QuantizedMatrix& matrix) {
    return std::tuple(matrix.float_type, matrix.codes.bits(), matrix.group,
                      matrix.scales.tensor.type);
  };
  return a.quantized == nullptr || method(*a.quantized) == method(*b.quantized);
}

void join(Weights& weights, const std::string& pattern, const std::string& folder, bool stacks) {
  std::vector<Weight> parts;
  int64_t rows = 0;
  while (true) {
    const std::string name =
        std::string(pattern).replace(pattern.find('*'), 1, std::to_string(parts.size()));
    auto found = weights.extract(name);
    if (!found) {
      break;
    }
    const Weight& part = parts.emplace_back(std::move(found.mapped()));
    if (part.shape.size() != 2 || part.shape[1] != parts[0].shape[1] ||
        ((stacks || part.quantized) && part.shape != parts[0].shape) ||
        !stored_alike(part, parts[0]) || __builtin_add_overflow(rows, part.shape[0], &rows)) {
      refuse(folder, "the tensors ", pattern, " must be matrices of one size and type, and ", name,
             " is ", describe(part.shape), " in ", part.type_name);
    }
  }
  if (parts.empty()) {
    return;
  }
  const Shape& each = parts[0].shape;
  Weight whole{parts[0].type, parts[0].format, {rows, each[1]}, {}, {}, parts[0].type_name};
  if (stacks) {
    whole.shape = {std::ssize(parts), each[0], each[1]};
  }
  whole.quantized = parts[0].quantized;
  whole.parts = std::make_shared<const std::vector<Weight>>(std::move(parts));
  weights[pattern] = std::move(whole);
}

}  // namespace

void stack_matrices(Weights& weights, const std::string& pattern, const std::string& folder) {
  join(weights, pattern, folder, true);
}

void join_matrices(Weights& weights, const std::string& pattern, const std::string& folder) {
  join(weights, pattern, folder, false);
}

Weight with_parts_copied(const Weight& joined) {
  const auto bytes = std::make_shared<std::string>();
  bytes->reserve(joined.file_bytes());
  for (const Weight& part : *joined.parts) {
    bytes->append(part.bytes);
  }
  Weight whole = joined;
  whole.bytes = *bytes;
  whole.owner = bytes;
  return whole;
}

}  // namespace tenon::models
