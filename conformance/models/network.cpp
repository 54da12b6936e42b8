#include "models/network.hpp"

#include "harness/images.hpp"

namespace tenon::conformance {
namespace {

int64_t readers(size_t storage, std::span<const Operation> operations) {
  int64_t count = 0;
  for (const Operation& operation : operations) {
    count += std::ranges::count_if(
        operation.inputs, [&](const auto& input) { return input && input->storage == storage; });
  }
  return count;
}

}  // namespace

Tensor Tensor::viewed(Shape shape) const {
  return viewed(shape, sdk::Value::dense(value.type, shape).strides);
}

Tensor Tensor::viewed(Shape shape, std::vector<sdk::Dim> strides) const {
  Tensor view = *this;
  view.value.shape = std::move(shape);
  view.value.strides = std::move(strides);
  return view;
}

Network::Network(std::vector<sdk::Symbol> symbols, TenonPrecision precision, TenonType activations,
                 uint64_t seed)
    : blank_{.precision = precision, .symbols = std::move(symbols)},
      activations_(activations),
      random_(seed) {}

Tensor Network::store(sdk::Value value, bool lasts) {
  int64_t count = 1;
  for (const sdk::Dim size : value.shape) {
    count *= blank_.largest(size);
  }
  const int64_t bytes = value.scheme ? count / value.scheme->block * value.scheme->block_bytes
                                     : count * sdk::type_bytes(value.type);
  storages.push_back(
      {value.role, bytes, lasts, Bytes(value.role == TENON_ROLE_CONSTANT ? bytes : 0)});
  return {storages.size() - 1, std::move(value)};
}

Tensor Network::weights(WeightType type, int64_t rows, int64_t columns, double size) {
  if (type.format == 0) {
    return constant(type.type, {rows, columns}, uniform(-size * std::sqrt(3), size * std::sqrt(3)));
  }
  sdk::Value value = sdk::Value::dense(kF32, {rows, columns}, sdk::Scheme::gguf(type.format));
  value.role = TENON_ROLE_CONSTANT;
  const sdk::AbiRequest abi({.values = {value}});
  const TenonScheme& scheme = *abi.get()->values[0].scheme;
  Tensor tensor = store(value, true);
  const reference::Memory memory{storages.back().content.data()};
  // Random codes under scales that give each block the size that is wanted.
  for (int64_t block = 0; block < rows * columns / scheme.block; ++block) {
    fill_random_block(scheme, memory, block, random_);
    double squares = 0;
    for (int64_t i = 0; i < scheme.block; i += 4) {
      squares += 4 * std::pow(reference::decode(scheme, memory, block * scheme.block + i), 2);
    }
    const double factor = size / std::sqrt(squares / scheme.block + 1e-9);
    rescale_block(scheme, memory, block, std::min(factor, 1.0));
  }
  return tensor;
}

Tensor Network::constant(TenonType type, Shape shape, const Fill& fill) {
  Tensor tensor = lasting(type, std::move(shape), TENON_ROLE_CONSTANT);
  Bytes& content = storages.back().content;
  const int64_t size = sdk::type_bytes(type);
  for (int64_t i = 0; i * size < std::ssize(content); ++i) {
    reference::store(type, &content[i * size], {fill(i, random_)});
  }
  return tensor;
}

Tensor Network::lasting(TenonType type, Shape shape, TenonRole role) {
  sdk::Value value = sdk::Value::dense(type, std::move(shape));
  value.role = role;
  return store(value, true);
}

Tensor Network::activation(Shape shape) {
  return store(sdk::Value::dense(activations_, std::move(shape)), false);
}

Tensor Network::add(TenonOp op, std::vector<std::optional<Tensor>> inputs, Tensor output,
                    Attributes attributes) {
  groups.back().push_back(
      {{.op = op, .attributes = std::move(attributes)}, std::move(inputs), output});
  return output;
}

Tensor Network::map(const std::vector<Tensor>& inputs, const Tensor& output,
                    const Formula& formula) {
  const Shape& shape = output.value.shape;
  sdk::ExpressionBuilder builder;
  Terms terms;
  std::vector<std::optional<Tensor>> views;
  for (const Tensor& input : inputs) {
    terms.push_back(builder.input(std::ssize(terms), input.value.type));
    views.emplace_back(input.value.rank() == 1 ? input.viewed(shape, {0, 1}) : input);
  }
  add(TENON_OP_MAP, views, output);
  groups.back().back().node.expression = builder.finish(Terms{formula(terms)});
  return output;
}

Tensor Network::gather(const Tensor& table, const Tensor& indices) {
  return add(TENON_OP_GATHER, {table, indices},
             activation({indices.value.size(0), table.value.size(1)}));
}

Tensor Network::product(const Tensor& x, const Tensor& matrix) {
  return add(TENON_OP_MATMUL, {x, matrix}, activation({x.value.size(0), matrix.value.size(0)}));
}

Piece Network::piece(std::span<const Operation> operations) const {
  std::vector<Tensor> tensors;
  std::vector<Tensor> internal;
  for (const Operation& operation : operations) {
    for (const std::optional<Tensor>& input : operation.inputs) {
      if (input &&
          std::ranges::count(tensors, *input) + std::ranges::count(internal, *input) == 0) {
        tensors.push_back(*input);
      }
    }
    const size_t written = operation.output.storage;
    int64_t elsewhere = -readers(written, operations);
    for (const std::vector<Operation>& group : groups) {
      elsewhere += readers(written, group);
    }
    (elsewhere > 0 || storages[written].lasts ? tensors : internal).push_back(operation.output);
  }
  Piece made{blank_, {}};
  for (const Tensor& tensor : tensors) {
    made.request.values.push_back(tensor.value);
    made.storages.push_back(tensor.storage);
  }
  for (const Tensor& tensor : internal) {
    sdk::Value& value = made.request.values.emplace_back(tensor.value);
    value.type = kF32;
    value.role = TENON_ROLE_INTERNAL;
    tensors.push_back(tensor);
  }
  const auto number = [&](const std::optional<Tensor>& tensor) {
    return tensor ? static_cast<int32_t>(std::ranges::find(tensors, *tensor) - tensors.begin())
                  : kNone;
  };
  for (const Operation& operation : operations) {
    sdk::Node& node = made.request.nodes.emplace_back(operation.node);
    std::ranges::transform(operation.inputs, std::back_inserter(node.inputs), number);
    node.outputs = {number(operation.output)};
  }
  sdk::validate(made.request);
  return made;
}

std::vector<int64_t> Network::layout() const {
  // The first and the last group that uses each storage.
  std::vector<std::pair<size_t, size_t>> lives(storages.size(), {0, groups.size()});
  for (size_t number = 0; number < groups.size(); ++number) {
    for (const Operation& operation : groups[number]) {
      if (!storages[operation.output.storage].lasts) {
        lives[operation.output.storage] = {number, number};
      }
      for (const std::optional<Tensor>& input : operation.inputs) {
        if (input && !storages[input->storage].lasts) {
          lives[input->storage].second = number;
        }
      }
    }
  }
  const auto room = [&](size_t i) {
    return storages[i].role == TENON_ROLE_CONSTANT ? 0 : sdk::round_up(storages[i].bytes, 256);
  };
  std::vector<int64_t> offsets(storages.size() + 1);
  for (size_t i = 0; i < storages.size(); ++i) {
    // The lowest place that no earlier storage takes while this one lives.
    for (size_t other = 0; other < i; ++other) {
      const bool together =
          lives[other].first <= lives[i].second && lives[i].first <= lives[other].second;
      if (together && offsets[other] < offsets[i] + room(i) &&
          offsets[i] < offsets[other] + room(other)) {
        offsets[i] = offsets[other] + room(other);
        other = SIZE_MAX;
      }
    }
    offsets.back() = std::max(offsets.back(), offsets[i] + room(i));
  }
  return offsets;
}

}  // namespace tenon::conformance
