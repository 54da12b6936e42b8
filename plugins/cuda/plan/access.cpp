#include "plan/access.hpp"

#include <algorithm>

#include "plan/packing.hpp"
#include "tenon/sdk/emit.hpp"

namespace tenon::cuda {
namespace {

constexpr int64_t kWidestAccess = 16;

std::string value_name(int32_t value) { return text("v", value); }

std::string stride_of(Source& source, int32_t index, int axis) {
  const Value& value = source.plan.value(index);
  if (axis < 0) {
    return "0";
  }
  const Dim stride = value.strides[axis];
  if (axis == value.rank() - 1 && (stride == Dim(0) || stride == Dim(1))) {
    return text(stride.factor, "ll");
  }
  return source.argument(text(value_name(index), "_stride", axis), launch_dim(stride));
}

std::optional<Dim> product_of(Dim first, Dim second) {
  if (!first.constant() && !second.constant()) {
    return std::nullopt;
  }
  const int64_t factor = first.factor * second.factor;
  return Dim(factor, factor == 0 ? kNone : std::max(first.symbol, second.symbol));
}

std::string plain_access(Source& source, std::string_view verb, int32_t index, const Run& run,
                         const std::string& array) {
  const Value& value = source.plan.value(index);
  const int64_t bytes = std::min(run.width * type_bytes(value.type), kWidestAccess);
  const bool whole = run.width > 1 && has_aligned_rows(source.plan.request, value, bytes);
  return text(verb, "<", type_tag(value.type), whole ? ", true>(" : ", false>(",
              address_of(source, index), ", ", offset_of(source, index, run.at), ", ",
              stride_of(source, index, value.rank() - 1), ", ", array, ");\n");
}

std::string scale_of(Source& source, int32_t index, TenonType type, const std::string& name,
                     int64_t Addresses::* part, const std::string& number) {
  if (type == TENON_TYPE_NONE) {
    return "1.0f";
  }
  return text("load_one<", type_tag(type), ">(",
              source.argument(value_name(index) + name, source.plan.address(index, part)), ", ",
              number, ")");
}

/// Defines a function that runs the scheme's decoder for value `j` of block `number`.
std::string decoder_of(Source& source, int32_t index) {
  std::string name = "decode_" + value_name(index);
  if (!source.first_use(name)) {
    return name;
  }
  const Scheme& scheme = *source.plan.value(index).scheme;
  SourceNames names;
  names.inputs = {
      "j", scale_of(source, index, scheme.scale_type, "_scales", &Addresses::scales, "number"),
      scale_of(source, index, scheme.tensor_scale_type, "_scale", &Addresses::tensor_scale, "0")};
  names.block_bits = [even = scheme.block_bytes % 2 == 0](const std::string& offset, int bytes) {
    return text("load_field<", even ? "true" : "false", ">(block, ", offset, ", ", bytes, ")");
  };
  const Emitted emitted = emit(scheme.decoder, Dialect::Cuda, names);
  source.function(
      "float", name, "long long number, int j",
      text("const unsigned char* block = global<unsigned char>(", address_of(source, index),
           ") + number * ", source.argument(name + "_bytes", launch_constant(scheme.block_bytes)),
           ";\n", emitted.statements, "return ", emitted.results[0], ";"));
  return name;
}

std::string load_quantized(Source& source, int32_t index, const Run& run,
                           const std::string& array) {
  const Value& value = source.plan.value(index);
  const int64_t size = value.scheme->block;
  const std::string decoder = decoder_of(source, index);
  const std::string block = std::has_single_bit(static_cast<uint64_t>(size))
                                ? text(size)
                                : source.argument(decoder + "_block", launch_constant(size));
  // Within one block, the compiler finds what the values of a run have in common.
  const bool one_block = value.rank() > 0 && value.stride(-1) == Dim(1) && size % run.width == 0;
  const std::string place = one_block ? text("run_start / ", block, ", ((int)(run_start % ", block,
                                             ") & -", run.width, ") + i")
                                      : text("offset / ", block, ", offset % ", block);
  return text("{\nconst unsigned long long run_start = ", offset_of(source, index, run.at),
              ";\n#pragma unroll\nfor (int i = 0; i < ", run.width,
              "; ++i) {\nconst unsigned long long offset = run_start + i * ",
              stride_of(source, index, value.rank() - 1), ";\n", array, "[i] = ", decoder, "(a, ",
              place, ");\n}\n}\n");
}

std::string load_packed(Source& source, int32_t index, const Run& run, const std::string& array) {
  const Value& value = source.plan.value(index);
  const std::string name = value_name(index);
  return text("load_packed<", include_format(source, value), ">(", address_of(source, index), ", ",
              source.integer(name + "_rows", launch_dim(value.size(0))), ", ",
              source.integer(name + "_depth", launch_dim(value.size(1))), ", ", run.at[0], ", ",
              run.at[1], ", ", array, ");\n");
}

}  // namespace

int run_width(const Request& request, Dim size, int most) {
  while (request.divisor(size) % most != 0) {
    most /= 2;
  }
  return most;
}

bool has_aligned_rows(const Request& request, const Value& value, int64_t bytes) {
  return value.rank() > 0 && value.stride(-1) == Dim(1) && request.row_alignment(value) >= bytes;
}

std::string_view index_type(const Plan& plan, std::span<const Dim> sizes) {
  return plan.largest_count(sizes) <= INT32_MAX ? "unsigned" : "unsigned long long";
}

void merge_axes(Plan& plan, const std::vector<int32_t>& values, int axes) {
  const std::set<int32_t> distinct(values.begin(), values.end());
  const std::vector<Dim>& shape = plan.value(values[0]).shape;
  for (int inner = axes - 1; inner > 0; --inner) {
    const int outer = inner - 1;
    const std::optional<Dim> size = product_of(shape[outer], shape[inner]);
    const bool inner_is_one = shape[inner] == Dim(1);
    const auto walks_as_one = [&](int32_t index) {
      const Value& value = plan.value(index);
      return value.internal() ||
             product_of(value.strides[inner], shape[inner]) == value.strides[outer];
    };
    if (!size ||
        !(inner_is_one || shape[outer] == Dim(1) || std::ranges::all_of(distinct, walks_as_one))) {
      continue;
    }
    for (const int32_t index : distinct) {
      Value& value = plan.request.values[index];
      value.shape[inner] = *size;
      value.shape.erase(value.shape.begin() + outer);
      value.strides.erase(value.strides.begin() + (inner_is_one ? inner : outer));
    }
  }
}

Coordinates split_index(Source& source, const std::string& name, const std::string& index,
                        std::span<const Dim> sizes) {
  const std::string_view type = index_type(source.plan, sizes);
  Coordinates at(sizes.size());
  std::string rest = text("(", type, ")(", index, ")");
  for (size_t axis = sizes.size(); axis-- > 1;) {
    const std::string size =
        source.argument(text(name, "_size", axis), launch_dim(sizes[axis]), type);
    at[axis] = text("(", rest, " % ", size, ")");
    rest = text(rest, " / ", size);
  }
  if (!at.empty()) {
    at[0] = text("(", rest, ")");
  }
  return at;
}

Run run_in_row(Source& source, const Value& value, const std::string& row,
               const std::string& column, int width) {
  Run run{split_index(source, "row", row, std::span(value.shape).first(value.rank() - 1)), width};
  run.at.push_back(column);
  return run;
}

std::string address_of(Source& source, int32_t value) {
  return source.argument(value_name(value), source.plan.address(value));
}

std::string offset_of(Source& source, int32_t value, const Coordinates& at) {
  std::string sum = "(0ll";
  for (size_t axis = 0; axis < at.size(); ++axis) {
    sum +=
        text(" + (long long)(", at[axis], ") * ", stride_of(source, value, static_cast<int>(axis)));
  }
  return sum + ")";
}

std::string load(Source& source, int32_t value, const Run& run, const std::string& array) {
  if (source.plan.value(value).layout != 0) {
    return load_packed(source, value, run, array);
  }
  return source.plan.value(value).scheme ? load_quantized(source, value, run, array)
                                         : plain_access(source, "load", value, run, array);
}

std::string store(Source& source, int32_t value, const Run& run, const std::string& array) {
  return source.plan.value(value).internal() ? ""
                                             : plain_access(source, "store", value, run, array);
}

std::string declare(TenonType type, const std::string& array, int width) {
  return text(compute_name(type), " ", array, "[", width, "];\n");
}

std::string return_element(Source& source, int32_t value, const Coordinates& at) {
  return text(declare(source.plan.value(value).type, "element", 1),
              load(source, value, {at}, "element"), "return element[0];");
}

std::string evaluate_map(Source& source, const Node& map, const Run& run, Arrays& arrays) {
  std::string code;
  SourceNames names;
  const auto array_of = [&](int32_t value, bool loads) {
    const auto [place, added] = arrays.emplace(value, text("x", value));
    if (added) {
      code += declare(source.plan.value(value).type, place->second, run.width);
      code += loads ? load(source, value, run, place->second) : "";
    }
    return place->second + "[i]";
  };
  for (const int32_t input : map.inputs) {
    names.inputs.push_back(array_of(input, true));
  }
  for (const std::string& coordinate : run.at) {
    names.coordinates.push_back(
        text("(long long)(", coordinate, &coordinate == &run.at.back() ? ") + i" : ")"));
  }
  if (map.expression.uses(TENON_IR_SYMBOL)) {
    for (int64_t symbol = 0; symbol < std::ssize(source.plan.request.symbols); ++symbol) {
      names.symbols.push_back(source.argument(text("symbol", symbol), launch_dim({1, symbol})));
    }
  }
  const Emitted emitted = emit(map.expression, Dialect::Cuda, names);
  std::string results;
  for (size_t i = 0; i < map.outputs.size(); ++i) {
    results += text(array_of(map.outputs[i], false), " = ", emitted.results[i], ";\n");
  }
  return text(code, "#pragma unroll\nfor (int i = 0; i < ", run.width, "; ++i) {\n",
              emitted.statements, results, "}\n");
}

std::string store_outputs(Source& source, const Node& node, const Run& run, const Arrays& arrays) {
  std::string code;
  for (const int32_t output : node.outputs) {
    code += store(source, output, run, arrays.at(output));
  }
  return code;
}

}  // namespace tenon::cuda
