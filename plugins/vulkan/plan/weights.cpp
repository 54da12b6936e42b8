#include "plan/weights.hpp"

namespace tenon::vulkan {
namespace {

bool fits_halves(const Format& format) {
  return format.factor ? format.has_integers() && format.factor_type == TENON_TYPE_F8_E4M3
                       : format.code_type != TENON_TYPE_BF16 && format.code_type != TENON_TYPE_F32;
}

bool never_underflows(const Format& format) {
  return fits_halves(format) || (format.has_integers() && format.factor_type == TENON_TYPE_F16);
}

}  // namespace

Weights::Weights(const Plan& plan, const std::vector<int32_t>& values) {
  for (const int32_t index : values) {
    const auto reader = WeightReader::of(plan.request, plan.value(index), true);
    if (!reader) {
      readers_.clear();
      return;
    }
    const auto known = std::ranges::find(readers_, reader->name, &WeightReader::name);
    numbers_[index] = static_cast<int>(known - readers_.begin());
    if (known == readers_.end()) {
      readers_.push_back(*reader);
    }
  }
}

bool Weights::bytes() const {
  return !decoded() && std::ranges::all_of(readers_, &Format::has_integers, &WeightReader::format);
}

int64_t Weights::piece_values() const {
  return decoded() ? 4 : std::ranges::max(readers_, {}, &WeightReader::piece_values).piece_values();
}

void Weights::define(Source& source, const Product& product) const {
  source.define("DECODED", decoded() ? 1 : 0);
  source.define("INTEGERS", product.integers ? 1 : 0);
  const auto is_f32 = [&](int32_t index) {
    return source.value(index).type == TENON_TYPE_F32 && !source.value(index).scheme;
  };
  const bool true_f32 =
      is_f32(product.form.left) && std::ranges::all_of(product.all_weights(), is_f32);
  source.define("CHECKS_UNDERFLOW", true_f32 && source.plan.target.flushes_subnormals ? 1 : 0);
  if (decoded()) {
    source.define("ALL_F16", 0);
    define_weights(source, product, "load_weights", 4);
    source.append_file("decoded");
    return;
  }
  define_readers(source);
  define_for_weights(source, product, "WeightRow", "weight_row", "",
                     [&](int32_t index, const Coordinates& at) { return row(source, index, at); });
}

std::string Weights::row(Source& source, int32_t value, const Coordinates& at) const {
  const int number = numbers_.at(value);
  return readers_[number].row(source, value, at, number) + "return row;";
}

void Weights::define_readers(Source& source) const {
  const auto define_all = [&](const std::string& name, auto holds) {
    source.define(name, std::ranges::all_of(readers_, holds, &WeightReader::format));
  };
  define_all("ALL_F16", [](const Format& each) { return each.code_type == TENON_TYPE_F16; });
  define_all("ALL_16_BITS", [](const Format& each) { return each.codes.bits() == 16; });
  source.define("HAS_MINIMA", std::ranges::any_of(readers_, [](const WeightReader& each) {
                  return static_cast<bool>(each.format.offset);
                }));
  for (const auto& [name, type] : {std::pair{"F32", TENON_TYPE_F32},
                                   {"F16", TENON_TYPE_F16},
                                   {"BF16", TENON_TYPE_BF16},
                                   {"E5M2", TENON_TYPE_F8_E5M2},
                                   {"I8", TENON_TYPE_I8}}) {
    source.define(text("TYPE_", name), type);
  }
  std::ranges::for_each(readers_, [&](const WeightReader& each) { each.define(source); });
  const auto by_reader = [&](const char* result, const char* name, const char* parameters,
                             auto of) {
    std::string body = text("return ", of(readers_[0]), ";");
    for (size_t i = 1; i < readers_.size(); ++i) {
      body = text("if (reader == ", i, ") { return ", of(readers_[i]), "; }\n", body);
    }
    source.function(result, name, text("int reader", parameters), body);
  };
  by_reader("int", "code_type", "", [](auto each) { return each.format.code_type; });
  by_reader("int", "piece_values", "", [](auto each) { return each.piece_values(); });
  by_reader("int", "partner_of", "", [](auto each) { return each.partner; });
  by_reader("bool", "fits_halves", "",
            [](auto each) { return fits_halves(each.format) ? "true" : "false"; });
  by_reader("bool", "never_underflows", "",
            [](auto each) { return never_underflows(each.format) ? "true" : "false"; });
  by_reader("PieceWords", "fetch_words", ", WeightRow row, int piece",
            [](auto each) { return text("fetch_", each.name, "(row, piece)"); });
  by_reader("Codes", "unpack", ", WeightRow row, PieceWords got, int piece, int part",
            [](auto each) { return text("unpack_", each.name, "(row, got, piece, part)"); });
  source.append_file("formats");
}

std::vector<Product> Weights::by_reader(const Plan& plan, const Product& product) const {
  if (readers_.size() < 2 || !product.folded) {
    return {product};
  }
  std::map<std::pair<int, int>, std::vector<Projection>> groups;
  for (const Projection& each : product.form.projections) {
    groups[{numbers_.at(Product::weights(each, 0)), numbers_.at(Product::weights(each, 1))}]
        .push_back(each);
  }
  std::vector<Product> products;
  for (const auto& [readers, projections] : groups) {
    MatmulForm form = product.form;
    form.projections = projections;
    products.emplace_back(plan, form);
  }
  return products;
}

std::string Weights::each_reader(const Product& product) const {
  std::map<std::string, std::string> conditions;  // by the calls that they lead to
  for (size_t number = 0; number < product.form.projections.size(); ++number) {
    const Projection& projection = product.form.projections[number];
    const int first = decoded() ? 0 : numbers_.at(Product::weights(projection, 0));
    const int second = decoded() ? 0 : numbers_.at(Product::weights(projection, 1));
    std::string& condition =
        conditions[first == second
                       ? text("accumulate(", first, ", 0, 1);")
                       : text("accumulate(", first, ", 0, 0); accumulate(", second, ", 1, 1);")];
    condition += text(condition.empty() ? "" : " || ", "projection == ", number);
  }
  std::string code;
  size_t left = conditions.size();
  for (const auto& [calls, condition] : conditions) {
    code +=
        --left > 0 ? text("if (", condition, ") { ", calls, " } else ") : text("{ ", calls, " }");
  }
  return code;
}

}  // namespace tenon::vulkan
