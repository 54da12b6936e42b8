#include "tenon/sdk/gpu/access.hpp"

#include <algorithm>

#include "tenon/sdk/gpu/split_layout.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int64_t kWidestPiece = 16;
constexpr std::array<std::string_view, 4> kMembers{".x", ".y", ".z", ".w"};

std::string each_lane(std::string_view lane, int width, const std::string& body) {
  return text("TN_UNROLL for (int ", lane, " = 0; ", lane, " < ", width, "; ++", lane, ") {\n",
              body, "}\n");
}

std::string element_address(TenonType type, const std::string& address, const std::string& offset) {
  return text(address, " + TN_CAST(tn_long, ", offset, ") * ", type_bytes(type));
}

/// A run as aligned pieces of 4, 8 or 16 bytes, each of which holds several elements.
struct Pieces {
  Pieces(const Request& request, const Value& value, int run_width)
      : type(value.type),
        element(type_bytes(type)),
        bytes(std::min({dense_row_alignment(request, value), run_width * element, kWidestPiece})),
        width(run_width) {}

  bool apply() const { return element < 8 && bytes >= 4 && bytes > element; }
  std::string_view piece_type() const {
    return bytes == 4 ? "tn_uint" : bytes == 8 ? "tn_words2" : "tn_words4";
  }
  std::string word_at(int64_t byte) const {
    return text("tn_piece", byte / bytes, bytes == 4 ? "" : kMembers[byte % bytes / 4]);
  }

  std::string load(const std::string& array) const {
    std::string code;
    for (int64_t byte = 0; byte < width * element; byte += element) {
      if (byte % bytes == 0) {
        code += text("const ", piece_type(), " tn_piece", byte / bytes, " = tn_load_",
                     access_name(bytes), "(tn_at + ", byte, ");\n");
      }
      const std::string bits = element == 4 ? word_at(byte)
                                            : text("(", word_at(byte), " >> ", byte % 4 * 8,
                                                   "u) & ", (1 << (8 * element)) - 1, "u");
      code +=
          text(array, "[", byte / element, "] = tn_decode_", type_name(type), "(", bits, ");\n");
    }
    return code;
  }

  std::string store(const std::string& array) const {
    std::string code;
    for (int64_t byte = 0; byte < width * element; byte += element) {
      if (byte % bytes == 0) {
        code += text(piece_type(), " tn_piece", byte / bytes, ";\n");
      }
      code += text(word_at(byte), byte % 4 == 0 ? " = " : " |= ", "tn_encode_", type_name(type),
                   "(", array, "[", byte / element, "]) << ", byte % 4 * 8, "u;\n");
      if ((byte + element) % bytes == 0) {
        code += text("tn_store_", access_name(bytes), "(tn_at + ", byte / bytes * bytes,
                     ", tn_piece", byte / bytes, ");\n");
      }
    }
    return code;
  }

  TenonType type;
  int64_t element;
  int64_t bytes;
  int width;
};

std::string lane_offset(Source& source, int32_t index, const Run& run) {
  const std::string first = offset_of(source, index, run.at);
  return run.width == 1 ? first
                        : text(first, " + tn_lane * ",
                               stride_of(source, index, source.value(index).rank() - 1));
}

std::string move_plain(Source& source, int32_t index, const Run& run, const std::string& array,
                       Touch touch) {
  const TenonType type = source.value(index).type;
  const std::string address = address_of(source, index, touch);
  if (const Pieces pieces(source.request, source.value(index), run.width); pieces.apply()) {
    return text("{\nconst tn_address tn_at = ",
                element_address(type, address, offset_of(source, index, run.at)), ";\n",
                touch == Touch::Read ? pieces.load(array) : pieces.store(array), "}\n");
  }
  const std::string offset = lane_offset(source, index, run);
  const std::string held = array + (run.width == 1 ? "[0]" : "[tn_lane]");
  const std::string move = touch == Touch::Read
                               ? text(held, " = ", read_element(type, address, offset), ";\n")
                               : write_element(type, address, offset, held);
  return run.width == 1 ? move : each_lane("tn_lane", run.width, move);
}

/// Defines a function that runs the scheme's decoder, and returns its name.
std::string define_decoder(Source& source, int32_t index) {
  std::string name = text("decode_v", index);
  if (source.first_use(name)) {
    const Value& value = source.value(index);
    const auto block_bits = [&](const std::string& offset, int bytes) {
      // The compiler then makes one load serve two neighbouring bytes.
      if (bytes == 1 && value.alignment >= 2 && value.scheme->block_bytes % 2 == 0) {
        return text("((tn_load_bits16(",
                    block_byte(source, index, "block", text("((", offset, ") & -2)")), ") >> (((",
                    offset, ") & 1) * 8)) & 255u)");
      }
      return read_bytes(block_byte(source, index, "block", offset), bytes);
    };
    const auto table_word = [&](const std::string& number) {
      return value.layout == kSplitLayout
                 ? read_element(TENON_TYPE_I32, split_arrays(source, index).table, number)
                 : text(define_table(source, *value.scheme), "[", number, "]");
    };
    const Emitted decoder = emit(
        value.scheme->decoder, source.plan.target.dialect,
        {.inputs = {"j", block_scale_of(source, index, "block"), tensor_scale_of(source, index)},
         .block_bits = block_bits,
         .table_word = table_word,
         .gradual = emulates_subnormals(source.plan)});
    source.function("float", name, "tn_index block, int j",
                    text(decoder.statements, "return ", decoder.results[0], ";"));
  }
  return name;
}

std::string load_decoded(Source& source, int32_t index, const Run& run, const std::string& array) {
  const Value& value = source.value(index);
  const int64_t block = value.scheme->block;
  // Told that a run lies in one block, the compiler shares its scales and its bytes.
  const bool together = run.width > 1 && value.stride(-1) == Dim(1) && block % run.width == 0;
  const std::string offset =
      together ? offset_of(source, index, run.at) : lane_offset(source, index, run);
  const std::string number = text("TN_CAST(int, tn_modulo(tn_offset, ", block, "))");
  return each_lane(
      "tn_lane", run.width,
      text("const tn_index tn_offset = ", offset, ";\n", array, "[tn_lane] = ",
           define_decoder(source, index), "(TN_ARGUMENTS tn_quotient(tn_offset, ", block, "), ",
           together ? text("(", number, " & -", run.width, ") | tn_lane") : number, ");\n"));
}

/// The size that walks two axes as one, if no more than one of the factors is symbolic.
std::optional<Dim> joined(Dim outer, Dim inner) {
  if (outer.factor == 0 || inner.factor == 0) {
    return Dim(0);
  }
  if (outer.constant() || inner.constant()) {
    return Dim(outer.factor * inner.factor, outer.constant() ? inner.symbol : outer.symbol);
  }
  return std::nullopt;
}

}  // namespace

std::string access_name(int64_t bytes) {
  return bytes > 4 ? text("words", bytes / 4) : text("bits", bytes * 8);
}

int run_width(const Request& request, Dim size, int most) {
  const auto divisor = static_cast<uint64_t>(request.divisor(size));
  return 1 << std::countr_zero(divisor | static_cast<uint64_t>(most));
}

int64_t dense_row_alignment(const Request& request, const Value& value) {
  const bool dense = !value.scheme && value.layout == 0 && !value.internal() && value.rank() > 0 &&
                     value.stride(-1) == Dim(1);
  return dense ? request.row_alignment(value) : 0;
}

void merge_axes(Request& request, std::vector<int32_t> values, int axes) {
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  for (int outer = axes - 2; outer >= 0; --outer) {
    const Dim outer_size = request.values[values[0]].size(outer);
    const Dim inner_size = request.values[values[0]].size(outer + 1);
    const std::optional<Dim> size = joined(outer_size, inner_size);
    bool merges = size.has_value();
    for (const int32_t index : values) {
      const Value& value = request.values[index];
      merges = merges && value.layout == 0 &&
               (value.internal() || outer_size == Dim(1) || inner_size == Dim(1) ||
                joined(value.stride(outer + 1), inner_size) == value.stride(outer));
    }
    for (size_t i = 0; merges && i < values.size(); ++i) {
      Value& value = request.values[values[i]];
      value.shape[outer] = *size;
      value.strides[outer] = value.stride(inner_size == Dim(1) ? outer : outer + 1);
      value.shape.erase(value.shape.begin() + outer + 1);
      value.strides.erase(value.strides.begin() + outer + 1);
    }
  }
}

Coordinates split_index(Source& source, const std::string& name, const std::string& index,
                        std::span<const Dim> sizes) {
  Coordinates at(sizes.size());
  std::string outer = text("(", index, ")");
  for (int axis = static_cast<int>(sizes.size()) - 1; axis >= 0; --axis) {
    at[axis] = outer;
    if (axis > 0) {
      const std::string size = source.index(text(name, "_size", axis), launch_dim(sizes[axis]));
      at[axis] = text("tn_modulo(", outer, ", ", size, ")");
      outer = text("tn_quotient(", outer, ", ", size, ")");
    }
  }
  return at;
}

Run run_in_row(Source& source, int32_t value, const std::string& row, const std::string& column,
               int width) {
  Run run{split_index(source, "row", row, leading(source.value(value))), width};
  run.at.push_back(column);
  return run;
}

std::string address_of(Source& source, int32_t value, Touch touch, Part part) {
  const std::string_view suffix = part == Part::Data     ? ""
                                  : part == Part::Scales ? "_scales"
                                                         : "_scale";
  return source.address(text("v", value, suffix), source.plan.place(value, part), touch);
}

std::string stride_of(Source& source, int32_t value, int axis) {
  const Dim stride = source.value(value).stride(axis);
  if (stride.factor == 0 || (stride == Dim(1) && axis == source.value(value).rank() - 1)) {
    return text(stride.factor);
  }
  return source.index(text("v", value, "_stride", axis), launch_dim(stride));
}

std::string offset_of(Source& source, int32_t value, const Coordinates& at) {
  std::string terms;
  for (int axis = 0; axis < std::ssize(at); ++axis) {
    if (at[axis] != "0" && source.value(value).stride(axis).factor != 0) {
      terms += text(terms.empty() ? "(" : " + (", at[axis], ") * ", stride_of(source, value, axis));
    }
  }
  return text("TN_CAST(tn_index, ", terms.empty() ? "0" : terms, ")");
}

std::string read_element(TenonType type, const std::string& address, const std::string& offset) {
  const std::string place = element_address(type, address, offset);
  return type == TENON_TYPE_I64 ? text("tn_load_long(", place, ")")
                                : text("tn_decode_", type_name(type), "(tn_load_",
                                       access_name(type_bytes(type)), "(", place, "))");
}

std::string read_bytes(const std::string& address, int count) {
  std::string bits;
  for (int byte = 0; byte < count; ++byte) {
    bits += text(byte == 0 ? "(" : " | ", "tn_load_bits8(", address, " + ", byte, ") << ", byte * 8,
                 "u");
  }
  return bits + ")";
}

std::string write_element(TenonType type, const std::string& address, const std::string& offset,
                          const std::string& value) {
  const std::string place = element_address(type, address, offset);
  return type == TENON_TYPE_I64 ? text("tn_store_long(", place, ", ", value, ");\n")
                                : text("tn_store_", access_name(type_bytes(type)), "(", place,
                                       ", tn_encode_", type_name(type), "(", value, "));\n");
}

std::string block_scale_of(Source& source, int32_t value, const std::string& block) {
  const TenonType type = source.value(value).scheme->scale_type;
  return type == TENON_TYPE_NONE
             ? "1.0f"
             : read_element(type, address_of(source, value, Touch::Read, Part::Scales), block);
}

std::string tensor_scale_of(Source& source, int32_t value) {
  const TenonType type = source.value(value).scheme->tensor_scale_type;
  return type == TENON_TYPE_NONE
             ? "1.0f"
             : read_element(type, address_of(source, value, Touch::Read, Part::TensorScale), "0");
}

std::string define_table(Source& source, const Scheme& scheme) {
  std::string name = text("table_of_", scheme.name());
  if (source.first_use(name)) {
    std::string words;
    for (const int32_t word : scheme.decoder.table) {
      words += text(word == INT32_MIN ? "~0x7fffffff" : text(word), ", ");
    }
    source.append_head(
        text("TN_TABLE int ", name, "[", scheme.decoder.table.size(), "] = {", words, "};\n"));
  }
  return name;
}

std::string_view held_type(TenonType type) {
  switch (compute_type(type)) {
    case TENON_TYPE_BOOL:
      return "bool";
    case TENON_TYPE_I32:
      return "int";
    case TENON_TYPE_I64:
      return "tn_long";
    default:
      return "float";
  }
}

std::string declare(TenonType type, const std::string& array, int width) {
  return text(held_type(type), " ", array, "[", width, "];\n");
}

std::string load(Source& source, int32_t value, const Run& run, const std::string& array) {
  const Value& loaded = source.value(value);
  if (loaded.layout != 0 && loaded.layout != kSplitLayout) {
    return source.plan.target.load_packed(source, value, run, array);
  }
  return loaded.scheme ? load_decoded(source, value, run, array)
                       : move_plain(source, value, run, array, Touch::Read);
}

std::string store(Source& source, int32_t value, const Run& run, const std::string& array) {
  return source.value(value).internal() ? "" : move_plain(source, value, run, array, Touch::Write);
}

std::string load_padded(Source& source, int32_t value, const Run& run, const std::string& array,
                        const std::string& length) {
  const Value& loaded = source.value(value);
  const std::string& column = run.at.back();
  const std::string zeros = each_lane(
      "tn_next", run.width, text(array, "[tn_next] = TN_CAST(", held_type(loaded.type), ", 0);\n"));
  const auto whole = [&] {
    return text("if (", column, " + ", run.width, " <= ", length, ") {\n",
                load(source, value, run, array), "}");
  };
  if (run_width(source.request, loaded.size(-1), run.width) == run.width) {
    return text(zeros, whole(), "\n");
  }
  Run single{run.at, 1};
  single.at.back() = text("(", column, " + tn_next)");
  const std::string one_by_one = each_lane(
      "tn_next", run.width,
      text("if (", single.at.back(), " < ", length, ") {\n", declare(loaded.type, "tn_one", 1),
           load(source, value, single, "tn_one"), array, "[tn_next] = tn_one[0];\n}\n"));
  return Pieces(source.request, loaded, run.width).apply()
             ? text(zeros, whole(), " else {\n", one_by_one, "}\n")
             : zeros + one_by_one;
}

std::string return_element(Source& source, int32_t value, const Coordinates& at) {
  return text(declare(source.value(value).type, "tn_one", 1), load(source, value, {at}, "tn_one"),
              "return tn_one[0];");
}

std::string store_one(Source& source, int32_t value, const Coordinates& at,
                      std::string_view element) {
  return text("{\n", declare(source.value(value).type, "tn_one", 1), "tn_one[0] = ", element, ";\n",
              store(source, value, {at}, "tn_one"), "}\n");
}

std::string Held::add(Source& source, int32_t value, const Run& run, bool loads) {
  if (arrays.contains(value)) {
    return "";
  }
  const std::string& array = arrays[value] = text(prefix, value);
  return declare(source.value(value).type, array, run.width) +
         (loads ? load(source, value, run, array) : "");
}

std::string evaluate_map(Source& source, const Node& map, const Run& run, Held& held) {
  std::string code;
  SourceNames names;
  for (const int32_t input : map.inputs) {
    code += held.add(source, input, run, true);
    names.inputs.push_back(held.arrays[input] + "[tn_lane]");
  }
  for (size_t axis = 0; axis < run.at.size(); ++axis) {
    names.coordinates.push_back(
        text("TN_CAST(tn_long, ", run.at[axis], axis + 1 == run.at.size() ? " + tn_lane)" : ")"));
  }
  names.symbols.resize(source.request.symbols.size());
  for (const Instruction& instruction : map.expression.instructions) {
    if (const int64_t symbol = instruction.immediate; instruction.opcode == TENON_IR_SYMBOL) {
      names.symbols[symbol] = source.wide(text("symbol", symbol), launch_dim({1, symbol}));
    }
  }
  names.gradual = source.plan.target.flushes_subnormals;
  const Emitted emitted = emit(map.expression, source.plan.target.dialect, names);
  std::string body = emitted.statements;
  for (size_t i = 0; i < map.outputs.size(); ++i) {
    code += held.add(source, map.outputs[i], run, false);
    body += text(held.arrays[map.outputs[i]], "[tn_lane] = ", emitted.results[i], ";\n");
  }
  return code + each_lane("tn_lane", run.width, body);
}

std::string store_outputs(Source& source, const Node& node, const Run& run, const Held& held) {
  std::string code;
  for (const int32_t output : node.outputs) {
    code += store(source, output, run, held.arrays.at(output));
  }
  return code;
}

bool emulates_subnormals(const Plan& plan) {
  return plan.target.flushes_subnormals &&
         std::ranges::none_of(plan.request.nodes, [](const Node& node) {
           return node.op == TENON_OP_MATMUL || node.op == TENON_OP_INDEXED_MATMUL ||
                  node.op == TENON_OP_ATTENTION;
         });
}

}  // namespace tenon::sdk::gpu
