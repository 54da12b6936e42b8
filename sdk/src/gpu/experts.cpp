#include "tenon/sdk/gpu/experts.hpp"

namespace tenon::sdk::gpu {
namespace {

constexpr int64_t kMostExpertSize = 1 << 28;
constexpr int64_t kTileEntryBytes = 16;
/// As in kernels/expert_tiles.inl.
constexpr int64_t kStepDepth = 128;

Coordinates token_and_choice() { return {"(row / CHOICES)", "(row % CHOICES)"}; }

Coordinates in_row(const std::string& column) {
  Coordinates at = token_and_choice();
  at.push_back(column);
  return at;
}

void define_routing(Source& source, const IndexedProduct& product) {
  source.constant("CHOICES", std::max<int64_t>(product.choices, 1));
  source.integer("rows", product.rows);
  source.integer("experts", launch_constant(product.experts));
  source.function(
      "int", "expert_of", "int row",
      text("int index[1];\n", load(source, product.indices, {token_and_choice()}, "index"),
           "return index[0] >= 0 && index[0] < a.experts ? index[0] : a.experts;"));
}

/// The bodies of fetch_piece and unpack_levels.
struct PieceCode {
  std::string fetch;
  std::string unpack;
};

PieceCode through_reader(Source& source, int32_t weights, const WeightReader& reader) {
  reader.define(source);
  const std::string row = reader.row(source, weights, {"expert", "column"});
  const std::string level = reader.format.has_integers()
                                ? "tn_integer_code(byte, codes)"
                                : text("tn_decode_", type_name(reader.format.code_type), "(byte)");
  return {text(row, "return fetch_", reader.name, "(TN_ARGUMENTS row, piece);"),
          text(row, "const Codes codes = unpack_", reader.name,
               "(TN_ARGUMENTS row, got, piece, part);\nTN_LEVELS(codes, ", level,
               ", levels)\nconst Affine affine = {codes.scale * row.factor, codes.minimum};\n"
               "return affine;")};
}

PieceCode as_floats(Source& source, int32_t weights) {
  constexpr std::string_view kEach = "TN_UNROLL for (int i = 0; i < 16; ++i) {\n";
  return {text("float values[16];\nconst int k = piece * 16;\n",
               load_padded(source, weights, {{"expert", "column", "k"}, 16}, "values", "a.depth"),
               "PieceWords got;\n", kEach, "got.words[i] = tn_to_bits(values[i]);\n}\nreturn got;"),
          text(kEach, "levels[i] = tn_from_bits(got.words[i]);\n}\n",
               "const Affine affine = {1.0f, 0.0f};\nreturn affine;")};
}

std::optional<WeightReader> reader_of(const Request& request, const Value& weights) {
  if (!weights.scheme || weights.size(2).factor % 32 != 0) {
    return std::nullopt;
  }
  const std::optional<WeightReader> in_pairs = WeightReader::of(request, weights, true);
  return in_pairs ? in_pairs : WeightReader::of(request, weights);
}

void define_pieces(Source& source, const IndexedProduct& product) {
  const auto of_side = [&](int side) {
    return product.reader ? through_reader(source, product.weights(side), *product.reader)
                          : as_floats(source, product.weights(side));
  };
  const PieceCode first = of_side(0);
  const PieceCode second = of_side(1);
  const auto body = [&](std::string PieceCode::* code) {
    return product.is_pair()
               ? text("const int column = tn_min(job, a.columns - 1);\nif (side == 0) {\n",
                      first.*code, "\n} else {\n", second.*code, "\n}")
               : text("const int column = tn_min(2 * job + side, a.columns - 1);\n", first.*code);
  };
  source.function("PieceWords", "fetch_piece", "int expert, int job, int side, int piece",
                  body(&PieceCode::fetch));
  source.function("Affine", "unpack_levels",
                  "int expert, int job, int side, PieceWords got, int piece, int part, "
                  "TN_INOUT float levels[16]",
                  body(&PieceCode::unpack));
}

void define_finish_job(Source& source, const IndexedProduct& product) {
  const auto finish = [&](const std::string& column, const std::vector<std::string>& results) {
    return text("if (", column, " < a.columns) ",
                finish_element(source, product.form, in_row(column), results));
  };
  source.function("void", "finish_job", "int row, int job, float first, float second",
                  product.is_pair()
                      ? finish("job", {"first", "second"})
                      : finish("(2 * job)", {"first"}) + finish("(2 * job + 1)", {"second"}));
}

void add_expert_gemv(Plan& plan, const IndexedProduct& product, int64_t lanes, int64_t jobs) {
  const int64_t units = std::max(lanes, plan.target.cube_size(128));
  const int64_t job_tiles = divide_up(product.jobs(), units / lanes * jobs);
  Source source(plan, "expert_gemv", units);
  source.constant("LANES", lanes);
  source.define("JOBS", jobs);
  source.integer("job_tiles", launch_constant(job_tiles));
  define_experts(source, product);
  define_load_left(source, product, 16);
  source.finish(times(product.rows, launch_constant(job_tiles)));
}

Strategy expert_gemv_strategy(const Plan& plan, const IndexedProduct& product) {
  // The most lanes of which at most an eighth idle in a row's last turn.
  int64_t lanes = 32;
  while (lanes > 4 && round_up(product.pieces(), lanes) * 7 > product.pieces() * 8) {
    lanes /= 2;
  }
  return {{"expert_gemv",
           {axis_of("lanes", {4, 8, 16, 32}, lanes, plan.target.cube_size(32)),
            axis_of("jobs", {1, 2}, 1)}},
          [product](Plan& planned, const Schedule& schedule) {
            add_expert_gemv(planned, product, schedule[0], schedule[1]);
          }};
}

void add_expert_tiles(Plan& plan, const IndexedProduct& product, int64_t tile_rows, int64_t units) {
  const SortedRows sorted(plan, product, tile_rows);
  Source source(plan, "expert_tiles", units);
  define_experts(source, product);
  define_load_left(source, product, 4);
  source.finish(sorted.define(source, product, units),
                tile_rows * kStepDepth * int64_t{sizeof(float)});
}

}  // namespace

IndexedProduct::IndexedProduct(const Plan& plan, EpilogueForm epilogue)
    : form(std::move(epilogue)),
      left(form.anchors[0]->inputs[0]),
      indices(form.anchors[0]->inputs[2]),
      choices(plan.value(indices).size(1).factor),
      experts(plan.value(weights(0)).size(0).factor),
      columns(plan.value(weights(0)).size(1).factor),
      depth(plan.value(weights(0)).size(2).factor),
      rows(launch_count(plan.value(indices).shape)),
      most_rows(plan.largest_count(plan.value(indices).shape)),
      reader(reader_of(plan.request, plan.value(weights(0)))) {
  if (std::max({most_rows, experts, columns, depth}) >= kMostExpertSize) {
    decline("an indexed matmul takes fewer than 2^28 rows, experts, columns and values in a row");
  }
  const std::optional<WeightReader> other = reader_of(plan.request, plan.value(weights(1)));
  if ((reader ? reader->name : "") != (other ? other->name : "")) {
    decline("the two sides of a pair need one format and one layout");
  }
}

void define_experts(Source& source, const IndexedProduct& product) {
  const std::optional<WeightReader>& reader = product.reader;
  source.include("codes");
  source.define("PARTS", product.parts());
  source.define("HAS_MINIMA", reader && reader->format.offset ? 1 : 0);
  const int partner = reader ? reader->partner : 0;
  source.define("run_of(piece, part)",
                partner > 0 ? text("((piece) + ((piece) / ", partner, " + (part)) * ", partner, ")")
                            : "(piece)");
  source.integer("columns", launch_constant(product.columns));
  source.integer("depth", launch_constant(product.depth));
  source.integer("pieces", launch_constant(product.pieces()));
  define_routing(source, product);
  source.integer("jobs", launch_constant(product.jobs()));
  define_pieces(source, product);
  define_finish_job(source, product);
}

void define_load_left(Source& source, const IndexedProduct& product, int width) {
  source.constant("CHOICES", std::max<int64_t>(product.choices, 1));
  source.integer("depth", launch_constant(product.depth));
  source.function("void", "load_left", text("int row, int k, TN_INOUT float values[", width, "]"),
                  load_padded(source, product.left, {in_row("k"), width}, "values", "a.depth"));
}

SortedRows::SortedRows(Plan& plan, const IndexedProduct& product, int64_t tile_rows)
    : tile_rows_(tile_rows),
      tiles_([rows = product.rows, tile_rows, experts = product.experts](SymbolValues symbols) {
        return rows(symbols) / tile_rows + experts + 1;
      }),
      sorted_(plan.reserve_scratch(product.most_rows * int64_t{sizeof(int32_t)})),
      table_(plan.reserve_scratch((product.most_rows / tile_rows + product.experts + 1) *
                                  kTileEntryBytes)) {
  const int64_t units = plan.target.cube_size(128);
  Source source(plan, "expert_sort", units);
  source.constant("TILE_ROWS", tile_rows);
  source.address("sorted", sorted_, Touch::Write);
  source.address("table", table_, Touch::Write);
  define_routing(source, product);
  source.finish(launch_constant(product.experts + 1), 2 * units * int64_t{sizeof(int32_t)});
}

LaunchInteger SortedRows::define(Source& source, const IndexedProduct& product,
                                 int64_t tile_jobs) const {
  const LaunchInteger job_tiles = launch_constant(divide_up(product.jobs(), tile_jobs));
  source.define("TILE_ROWS", tile_rows_);
  source.integer("job_tiles", job_tiles);
  source.address("sorted", sorted_, Touch::Read);
  source.address("table", table_, Touch::Read);
  source.append_file("expert_tile");
  return times(tiles_, job_tiles);
}

Strategy expert_tiles_strategy(const Plan& plan, const IndexedProduct& product) {
  // A processor gains little from a tall tile, and takes seconds to compile one.
  const bool tall = plan.target.device.device_class != TENON_CLASS_SOFTWARE &&
                    product.most_rows >= 8 * product.experts;
  return {{"expert_tiles",
           {axis_of("tile_rows", {4, 8, 16, 32}, tall ? 16 : 4),
            axis_of("units", {64, 128}, 64, plan.target.cube_size(128))}},
          [product](Plan& planned, const Schedule& schedule) {
            add_expert_tiles(planned, product, schedule[0], schedule[1]);
          }};
}

Strategies expert_strategies(const Plan& plan, const IndexedProduct& product, Strategies sorted) {
  // The GEMV reads an expert again for each of its rows, and sorting takes a dispatch more.
  Strategies all = product.most_rows > product.choices ? std::move(sorted) : Strategies();
  if (all.empty() || product.most_rows <= 4 * product.experts) {
    all.insert(product.most_rows <= product.experts ? all.begin() : all.end(),
               expert_gemv_strategy(plan, product));
  }
  for (Strategy& each : all) {
    if (!product.repays_tuning()) {
      fix_schedule(each.candidate);
    }
  }
  return all;
}

}  // namespace tenon::sdk::gpu
