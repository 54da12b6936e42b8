// Small decoders in the forms of Llama and GPT-2, and an encoder in that of BERT.
#include "models/driver.hpp"

namespace tenon::conformance {
namespace {

constexpr int64_t kVocabulary = 211;
constexpr int64_t kCacheRows = 64;  // for each sequence
constexpr int64_t kPageRows = 16;
constexpr int64_t kMostTokens = 32;
constexpr int kLayers = 2;
/// Branches are small beside the residual stream, as in trained models, so rounding does not grow.
constexpr double kBranchSize = 0.5;

enum class Form { Llama, Gpt2, Bert };

struct Design {
  const char* name;
  Form form;
  WeightType weights{};
  WeightType embedding = weights;  // and the output matrix
  int64_t width = 128;
  int64_t head_size = 32;
  int64_t groups = 2;
  int64_t sequences = 1;
  int64_t window = 0;
  bool paged = false;
  TenonType activations = kF32;
  TenonType cache = kF16;
  TenonPrecision precision = TENON_PRECISION_HALF;
};

class Transformer {
 public:
  Transformer(const Design& design, uint64_t seed)
      : d_(design),
        net_({{1, kMostTokens, 1}, {kPageRows, kCacheRows, kPageRows}}, design.precision,
             design.activations, seed),
        random_(seed),
        rows_(design.sequences, 0),
        tokens_(net_.lasting(kI32, {rows_})),
        positions_(net_.lasting(kI32, {rows_})),
        slots_(net_.lasting(kI32, {rows_})),
        last_rows_(net_.lasting(kI32, {design.sequences})),
        lengths_(net_.lasting(kI32, {design.sequences})),
        pages_(net_.lasting(kI32, {design.sequences, kCacheRows / kPageRows})),
        padding_(net_.lasting(kF32, {design.sequences, kMostTokens})) {}

  Script decoder() {
    const Tensor table = net_.weights(d_.embedding, kVocabulary, d_.width, 1);
    Tensor x = embed(table);
    for (int layer = 0; layer < kLayers; ++layer) {
      net_.group();
      x = plus(x, linear(cached_attention(norm(x)), d_.width, kBranchSize));
      net_.group();
      x = plus(x, feed_forward(norm(x)));
    }
    net_.group();
    x = net_.gather(x, last_rows_);
    net_.group();
    x = norm(x);
    const Tensor logits =
        net_.add(TENON_OP_MATMUL, {x, table}, net_.lasting(kF32, {d_.sequences, kVocabulary}));
    net_.group();
    net_.add(TENON_OP_REDUCE, {logits}, net_.lasting(kI32, {d_.sequences, 1}),
             {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_ARG_MAXIMUM}}});

    // A prompt in two chunks, steps across the edge of a page, a rewind, and a second turn.
    std::vector<Run> runs;
    for (const auto& [start, count] : std::vector<std::pair<int64_t, int64_t>>{
             {0, 9}, {9, 5}, {14, 1}, {15, 1}, {16, 1}, {17, 1}, {18, 1}, {12, 1}, {13, 5}}) {
      runs.push_back(decoder_run(start, count));
    }
    return {std::move(net_), logits, runs, tolerance()};
  }

  Script encoder() {
    Tensor x = embed(net_.weights(d_.embedding, kVocabulary, d_.width, 1));
    x = norm(x);
    for (int layer = 0; layer < kLayers; ++layer) {
      x = plus(x, linear(masked_attention(x, layer == 0), d_.width, kBranchSize));
      net_.group();
      x = norm(x);
      x = plus(x, feed_forward(x));
      net_.group();
      x = norm(x);
    }
    net_.group();
    const Tensor by_feature =
        x.viewed({d_.sequences, d_.width, kTokens}, {{d_.width, 0}, 1, d_.width});
    const Tensor pooled =
        net_.add(TENON_OP_REDUCE, {by_feature}, net_.lasting(kF32, {d_.sequences, d_.width, 1}),
                 {{TENON_ATTRIBUTE_REDUCTION, {TENON_REDUCE_SUM}}});
    const std::vector runs{encoder_run(7), encoder_run(17), encoder_run(7)};
    return {std::move(net_), pooled, runs, tolerance()};
  }

 private:
  static inline const sdk::Dim kTokens{1, 0};
  static inline const sdk::Dim kKeys{1, 1};

  double tolerance() const {
    const bool exact = d_.precision == TENON_PRECISION_EXACT && d_.cache == kF32;
    return exact ? 1e-4 : 3e-2;
  }
  int64_t heads() const { return d_.width / d_.head_size; }
  sdk::Attribute scale() const { return {.real = 1 / std::sqrt(d_.head_size)}; }

  Tensor plus(const Tensor& a, const Tensor& b) {
    return net_.map({a, b}, [](const Terms& in) { return in[0] + in[1]; });
  }

  Tensor embed(const Tensor& table) {
    net_.group();
    Tensor x = net_.gather(table, tokens_);
    if (d_.form == Form::Llama) {
      return x;
    }
    net_.group();
    const Tensor places = net_.gather(net_.weights({}, kCacheRows, d_.width, 0.5), positions_);
    net_.group();
    return plus(x, places);
  }

  Tensor norm(const Tensor& x) {
    std::vector<std::optional<Tensor>> inputs{x,
                                              net_.constant(kF32, {d_.width}, uniform(0.5, 1.5))};
    if (d_.form != Form::Llama) {
      inputs.emplace_back(net_.constant(kF32, {d_.width}, uniform(-0.2, 0.2)));
    }
    return net_.add(d_.form == Form::Llama ? TENON_OP_RMS_NORM : TENON_OP_LAYER_NORM, inputs,
                    net_.activation(x.value.shape), {{TENON_ATTRIBUTE_EPSILON, {.real = 1e-5}}});
  }

  Tensor linear(const Tensor& x, int64_t columns, double size = 1) {
    const int64_t depth = x.value.size(1).factor;
    const Tensor y =
        net_.product(x, net_.weights(d_.weights, columns, depth, size / std::sqrt(depth)));
    return d_.form == Form::Llama ? y : plus(y, net_.constant(kF32, {columns}, uniform(-0.2, 0.2)));
  }

  Tensor feed_forward(const Tensor& x) {
    const int64_t hidden = d_.width < 256 ? 2 * d_.width : d_.width;
    std::vector inputs{linear(x, hidden)};
    if (d_.form == Form::Llama) {
      inputs.push_back(linear(x, hidden));
    }
    const Tensor y = net_.map(inputs, [](const Terms& in) {
      return in.size() == 2 ? in[0] * apply(TENON_IR_SIGMOID, in[0]) * in[1]
                            : in[0] * 0.5 * (apply(TENON_IR_ERF, in[0] * std::sqrt(0.5)) + 1);
    });
    net_.group();
    return linear(y, d_.width, kBranchSize);
  }

  Tensor turned(const Tensor& x) {
    if (d_.form != Form::Llama) {
      return x;
    }
    const int64_t pairs = d_.head_size / 2;
    const Tensor frequencies = net_.constant(kF32, {pairs}, [=](int64_t i, Random&) {
      return std::pow(1e4, -static_cast<double>(i) / static_cast<double>(pairs));
    });
    return net_.add(TENON_OP_ROPE, {x, positions_, frequencies}, net_.activation(x.value.shape),
                    {{TENON_ATTRIBUTE_HEAD_SIZE, {d_.head_size}},
                     {TENON_ATTRIBUTE_INTERLEAVED, {d_.weights.format != 0 ? 1 : 0}}});
  }

  /// Writes new rows into a cache, and returns attention's view of it.
  Tensor cached(const Tensor& x) {
    const int64_t width = d_.groups * d_.head_size;
    const Tensor cache =
        net_.lasting(d_.cache, {d_.sequences * kCacheRows, width}, TENON_ROLE_STATE);
    net_.add(TENON_OP_SCATTER, {x, slots_}, cache);
    if (d_.paged) {
      return cache.viewed(
          {d_.sequences * kCacheRows / kPageRows, kPageRows, d_.groups, d_.head_size});
    }
    return cache.viewed({d_.sequences, kKeys, d_.groups, d_.head_size},
                        {kCacheRows * width, width, d_.head_size, 1});
  }

  Tensor by_head(const Tensor& x) const {
    return x.viewed({d_.sequences, kTokens, heads(), d_.head_size});
  }

  Tensor cached_attention(const Tensor& x) {
    const Tensor q = turned(linear(x, d_.width));
    const Tensor k = cached(turned(linear(x, d_.groups * d_.head_size)));
    const Tensor v = cached(linear(x, d_.groups * d_.head_size));
    net_.group();
    Tensor y = net_.activation(x.value.shape);
    net_.add(TENON_OP_ATTENTION,
             {by_head(q), k, v, lengths_, {}, d_.paged ? std::optional(pages_) : std::nullopt},
             by_head(y),
             {{TENON_ATTRIBUTE_SCALE, scale()},
              {TENON_ATTRIBUTE_CAUSAL, {1}},
              {TENON_ATTRIBUTE_WINDOW, {d_.window}}});
    net_.group();
    return y;
  }

  /// As one op, or written out in products and a softmax.
  Tensor masked_attention(const Tensor& x, bool as_one_op) {
    net_.group();
    const std::array qkv{linear(x, d_.width), linear(x, d_.width), linear(x, d_.width)};
    const Shape square{d_.sequences, heads(), kTokens, kTokens};
    const Tensor mask = padding_.viewed(square, {kMostTokens, 0, 0, 1});
    Tensor y = net_.activation(x.value.shape);
    net_.group();
    if (as_one_op) {
      net_.add(TENON_OP_ATTENTION, {by_head(qkv[0]), by_head(qkv[1]), by_head(qkv[2]), {}, mask},
               by_head(y), {{TENON_ATTRIBUTE_SCALE, scale()}});
    } else {
      write_out_attention(qkv, mask, y);
    }
    net_.group();
    return y;
  }

  void write_out_attention(const std::array<Tensor, 3>& qkv, const Tensor& mask, const Tensor& y) {
    const sdk::Dim sequence{d_.width, 0};
    const auto rows = [&](const Tensor& x) {
      return x.viewed({d_.sequences, heads(), kTokens, d_.head_size},
                      {sequence, d_.head_size, d_.width, 1});
    };
    const auto square = [&] {
      const Tensor whole = net_.activation({d_.sequences, heads(), kMostTokens, kMostTokens});
      return whole.viewed(mask.value.shape, whole.value.strides);
    };
    const Tensor scores = net_.add(TENON_OP_MATMUL, {rows(qkv[0]), rows(qkv[1])}, square());
    net_.group();
    const Tensor scaled = net_.map({scores, mask}, square(),
                                   [&](const Terms& in) { return in[0] * scale().real + in[1]; });
    const Tensor weights = net_.add(TENON_OP_SOFTMAX, {scaled}, square());
    net_.group();
    const Tensor columns = qkv[2].viewed({d_.sequences, heads(), d_.head_size, kTokens},
                                         {sequence, d_.head_size, 1, d_.width});
    net_.add(TENON_OP_MATMUL, {weights, columns}, rows(y));
  }

  /// A value for each token of each sequence.
  std::vector<double> for_each_token(int64_t count,
                                     const std::function<int64_t(int64_t, int64_t)>& value) const {
    std::vector<double> values;
    for (int64_t i = 0; i < d_.sequences * count; ++i) {
      values.push_back(static_cast<double>(value(i / count, i % count)));
    }
    return values;
  }

  std::vector<double> any_tokens(int64_t count) {
    return for_each_token(
        count, [&](int64_t, int64_t) { return static_cast<int64_t>(random_() % kVocabulary); });
  }

  Run decoder_run(int64_t start, int64_t count) {
    // After the first chunk, each sequence is one token behind the one before it.
    const auto first = [=](int64_t sequence) { return std::max<int64_t>(start - sequence, 0); };
    const int64_t pages = kCacheRows / kPageRows;
    const auto page = [&](int64_t sequence, int64_t number) {
      return d_.paged ? (pages - 1 - number) * d_.sequences + sequence : sequence * pages + number;
    };
    const auto slot = [&](int64_t sequence, int64_t i) {
      const int64_t position = first(sequence) + i;
      return page(sequence, position / kPageRows) * kPageRows + position % kPageRows;
    };
    return {
        {count, sdk::round_up(start + count, kPageRows)},
        {{tokens_, any_tokens(count)},
         {positions_,
          for_each_token(count, [&](int64_t sequence, int64_t i) { return first(sequence) + i; })},
         {slots_, for_each_token(count, slot)},
         {last_rows_,
          for_each_token(1, [&](int64_t sequence, int64_t) { return (sequence + 1) * count - 1; })},
         {lengths_,
          for_each_token(1, [&](int64_t sequence, int64_t) { return first(sequence) + count; })},
         {pages_, for_each_token(pages, page)}}};
  }

  Run encoder_run(int64_t count) {
    const auto padded = static_cast<int64_t>(random_() % 3) + 1;
    const auto mask = [&](int64_t sequence, int64_t i) {
      return i < count - sequence * padded ? 0 : -10'000;
    };
    return {{count, kPageRows},
            {{tokens_, any_tokens(count)},
             {positions_, for_each_token(count, [](int64_t, int64_t i) { return i; })},
             {padding_, for_each_token(kMostTokens, mask)}}};
  }

  Design d_;
  Network net_;
  Random random_;
  sdk::Dim rows_;  // the tokens of all sequences
  Tensor tokens_;
  Tensor positions_;
  Tensor slots_;  // each token's row in the caches
  Tensor last_rows_;
  Tensor lengths_;
  Tensor pages_;
  Tensor padding_;
};

}  // namespace

void add_model_cases(Catalog& catalog) {
  const auto gguf = [](TenonFormat format) { return WeightType{kF32, format}; };
  const std::vector<Design> designs{
      {.name = "llama/q4_k_m",
       .form = Form::Llama,
       .weights = gguf(TENON_FORMAT_Q4_K),
       .embedding = gguf(TENON_FORMAT_Q6_K),
       .width = 256,
       .head_size = 128,
       .groups = 1},
      {.name = "llama/q4_0",
       .form = Form::Llama,
       .weights = gguf(TENON_FORMAT_Q4_0),
       .head_size = 64,
       .groups = 1},
      {.name = "llama/q8_0_batched",
       .form = Form::Llama,
       .weights = gguf(TENON_FORMAT_Q8_0),
       .sequences = 3},
      {.name = "llama/f16_paged",
       .form = Form::Llama,
       .weights = {kF16},
       .sequences = 2,
       .paged = true},
      {.name = "llama/bf16_window",
       .form = Form::Llama,
       .weights = {kBf16},
       .window = 6,
       .cache = kBf16},
      {.name = "llama/f32_exact",
       .form = Form::Llama,
       .width = 96,
       .head_size = 24,
       .cache = kF32,
       .precision = TENON_PRECISION_EXACT},
      {.name = "gpt2/f32", .form = Form::Gpt2, .width = 96, .groups = 3},
      {.name = "bert/f32",
       .form = Form::Bert,
       .width = 64,
       .head_size = 16,
       .sequences = 2,
       .cache = kF32,
       .precision = TENON_PRECISION_EXACT},
      {.name = "bert/f16",
       .form = Form::Bert,
       .weights = {kF16},
       .width = 64,
       .sequences = 3,
       .activations = kF16}};
  for (const Design& design : designs) {
    catalog.add(Profile::Models, text("models/", design.name), [design](const Session& session) {
      Transformer model(design, seed_of(design.name, session.target.seed));
      run_script(session, design.form == Form::Bert ? model.encoder() : model.decoder());
    });
  }
}

}  // namespace tenon::conformance
