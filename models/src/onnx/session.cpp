#include "onnx/session.hpp"

#include <algorithm>
#include <bit>

#include "onnx/lowering.hpp"

namespace tenon::models::onnx {
namespace {

/// They share the weights, and each has its own temporaries.
constexpr size_t kMostImports = 4;
/// One plan serves all sizes from 2 to this.
constexpr uint64_t kLeastMaximum = 16;

std::span<const int64_t> shape_of(const TenonTensor* tensor) {
  return {tenon_tensor_info(tensor)->shape, tenon_tensor_info(tensor)->rank};
}

}  // namespace

void Session::check(Inputs inputs) const {
  const std::vector<Port>& ports = file_->graph.inputs;
  require(inputs.size() <= ports.size(), "the model has ", ports.size(), " inputs, and ",
          inputs.size(), " were given");
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    if (inputs.data() == nullptr || i >= inputs.size() || inputs[i] == nullptr) {
      throw Error(TENON_INVALID_ARGUMENT,
                  text("the input ", port.name, " is missing: it must be ", port.describe()));
    }
    const TenonType type = tenon_tensor_info(inputs[i])->type;
    const std::span<const int64_t> shape = shape_of(inputs[i]);
    const auto allows = [](int64_t declared, int64_t size) {
      return declared < 0 || declared == size;
    };
    if (type != port.type() || (port.has_shape && !std::ranges::equal(port.shape, shape, allows))) {
      const Port given{"", ElementType::of(type), true, {shape.begin(), shape.end()}};
      throw Error(TENON_INVALID_ARGUMENT, text("the input ", port.name, " is ", given.describe(),
                                               ", and must be ", port.describe()));
    }
  }
}

void Session::read_contents(Inputs inputs) {
  contents_.resize(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    contents_[i].resize(read_[i] ? tenon_tensor_info(inputs[i])->bytes : 0);
    if (!contents_[i].empty()) {
      tenon::check(tenon_tensor_read(inputs[i], contents_[i].data(), contents_[i].size()));
    }
  }
}

bool Session::fits(const Form& form, Inputs inputs) {
  symbols_.assign(form.maxima.size(), 0);
  const auto takes = [&](Dim due, int64_t size) {
    if (due.symbol < 0) {
      return due.factor == size;
    }
    const int64_t earlier = std::exchange(symbols_[due.symbol], size);
    return size >= 1 && size <= form.maxima[due.symbol] && (earlier == 0 || earlier == size);
  };
  return form.contents == contents_ &&
         std::ranges::equal(form.shapes, inputs, [&](const Dims& due, const TenonTensor* input) {
           return std::ranges::equal(due, shape_of(input), takes);
         });
}

Session::Form Session::form_of(Inputs inputs, Bounds bounds) {
  Form form{{}, {}, {}, contents_};
  // Files do not always mean it when they give two sizes one name, so those are one symbol only if
  // equal.
  std::map<std::pair<std::string, int64_t>, int64_t> numbers;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = file_->graph.inputs[i];
    Dims& shape = form.shapes.emplace_back();
    for (const int64_t size : shape_of(inputs[i])) {
      const size_t axis = shape.size();
      if (bounds == Bounds::None || read_[i] || size == 0 || !port.has_shape ||
          port.shape[axis] >= 0) {
        shape.emplace_back(size);
        continue;
      }
      const std::string name =
          port.size_names[axis].empty() ? text("axis ", axis) : port.size_names[axis];
      const auto [entry, fresh] = numbers.try_emplace({name, size}, std::ssize(numbers));
      if (fresh) {
        const int64_t most = std::max(largest_[name], size);
        form.maxima.push_back(
            bounds == Bounds::Tight
                ? most
                : static_cast<int64_t>(std::max(std::bit_ceil<uint64_t>(most), kLeastMaximum)));
        form.names.push_back(
            std::ranges::count(form.names, name) > 0 ? text(name, " ", entry->second) : name);
      }
      shape.emplace_back(TenonDim{1, entry->second});
    }
  }
  return form;
}

Session::Import Session::compile(Form form) const {
  Builder builder;
  builder.budget = context_.memory().budget;
  builder.half_products = context_.device().info->device_class != TENON_CLASS_CPU &&
                          precision_ != TENON_PRECISION_EXACT;
  for (size_t i = 0; i < form.names.size(); ++i) {
    builder.sizes.declare(form.names[i], form.maxima[i]);
  }
  Terms inputs;
  for (const Port& port : file_->graph.inputs) {
    const size_t i = inputs.size();
    inputs.push_back(builder.term(builder.graph.input(port.name, port.type(), form.shapes[i])));
    if (read_[i]) {
      Shape shape;
      std::ranges::transform(form.shapes[i], std::back_inserter(shape), fixed);
      const auto bytes = std::make_shared<std::vector<std::byte>>(form.contents[i]);
      inputs[i] = builder.stored(
          std::make_shared<Stored>(Stored{port.name, port.element, shape, *bytes, bytes}));
    }
  }
  lower(*file_, builder, inputs);
  IndexChecks checks(context_, builder);
  const bool by_default = precision_ == TENON_PRECISION_MIXED || precision_ == TENON_PRECISION_HALF;
  return {std::move(form),
          std::move(checks),
          {context_, builder.graph,
           builder.exact && by_default ? TenonPrecision{TENON_PRECISION_EXACT} : precision_}};
}

void Session::add_executable(Inputs inputs) {
  // Old ones give way where memory is short. The latest stays, so that the weights do.
  while (imports_.size() > 1 &&
         context_.memory().budget - context_.memory().used < 2 * constant_bytes_) {
    imports_.pop_back();
  }
  for (Bounds bounds = Bounds::Roomy;;) {
    const Form form = form_of(inputs, bounds);
    const bool last = form.maxima.empty();
    try {
      Import made = file_->inputs.read([&] { return compile(form); });
      fits(form, inputs);
      constant_bytes_ = made.executable.plan(symbols_).constant_bytes;
      for (size_t i = 0; i < symbols_.size(); ++i) {
        largest_[form.names[i]] = std::max(largest_[form.names[i]], symbols_[i]);
      }
      std::erase_if(imports_, [&](const auto& each) {
        return each.form.contents == form.contents &&
               std::ranges::equal(each.form.shapes, form.shapes, same_shape);
      });
      imports_.push_front(std::move(made));
      return;
    } catch (const NeedsInputs& need) {
      const auto helps = [&](size_t i) {
        return !read_[i] && count_of(shape_of(inputs[i])) <= kMostKnown;
      };
      if (last && std::ranges::none_of(need.inputs, helps)) {
        throw Error(TENON_INVALID_ARGUMENT, need.cause);
      }
      // With symbols, a value may be unknown only because they are: so inputs are read as a last
      // resort.
      if (last) {
        std::ranges::for_each(need.inputs, [&](size_t i) { read_[i] = read_[i] || helps(i); });
        read_contents(inputs);
        bounds = Bounds::Roomy;
        continue;
      }
    } catch (const Error& error) {
      if (error.status() == TENON_OUT_OF_MEMORY && !imports_.empty()) {
        imports_.clear();
        continue;
      }
      if (last || error.status() == TENON_DEVICE_FAILED || error.status() == TENON_CANCELLED) {
        throw;
      }
    }
    bounds = bounds == Bounds::Roomy ? Bounds::Tight : Bounds::None;
  }
}

const Executable& Session::executable_for(Inputs inputs) {
  check(inputs);
  read_contents(inputs);
  const auto found =
      std::ranges::find_if(imports_, [&](const auto& each) { return fits(each.form, inputs); });
  if (found != imports_.end()) {
    imports_.splice(imports_.begin(), imports_, found);
    return imports_.front().executable;
  }
  add_executable(inputs);
  if (imports_.size() > kMostImports) {
    imports_.pop_back();
  }
  return imports_.front().executable;
}

void Session::run(Inputs inputs, std::span<TenonTensor*> outputs) {
  const Executable& executable = executable_for(inputs);
  IndexChecks& checks = imports_.front().checks;
  require(outputs.size() == file_->graph.outputs.size(), "the model has ",
          file_->graph.outputs.size(), " outputs, and ", outputs.size(), " were given");
  require(outputs.empty() || outputs.data() != nullptr, "the argument outputs is NULL");
  outputs_.assign(outputs.begin(), outputs.end());
  if (checks.output() != nullptr) {
    outputs_.push_back(checks.output());
  }
  tenon::check(tenon_executable_run(executable.get(), inputs.data(), detail::count(inputs),
                                    outputs_.data(), detail::count(outputs_)));
  try {
    checks.enforce(symbols_);
  } catch (const Error&) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      tenon_tensor_release(outputs[i] == nullptr ? outputs_[i] : nullptr);
    }
    throw;
  }
  std::copy_n(outputs_.begin(), outputs.size(), outputs.begin());
}

}  // namespace tenon::models::onnx
