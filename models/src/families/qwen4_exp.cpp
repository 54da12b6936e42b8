// Qwen 4's experimental architecture. It has Qwen 3.5's layers, with sparse attention. Its residual
// stream is several streams, which each part of a layer reads and writes through gates
// (hyper-connections), and some layers add embeddings of n-grams to them.
#include <algorithm>
#include <cmath>

#include "families/qwen3_5.hpp"
#include "files/stacks.hpp"
#include "layers/indexer.hpp"
#include "layers/ngrams.hpp"

namespace tenon::models {
namespace {

constexpr std::string_view kNgramTable = "per_layer_token_embd.weight";

struct Qwen4Settings {
  int64_t streams = 0;
  int64_t rank = 0;  // of the gates through which a part reads the streams
  /// Both by layer.
  std::map<int64_t, Indexer> indexers{};
  std::map<int64_t, NgramHash> ngrams{};
  int64_t ngram_size = 0;  // the values of a row of the table
  int64_t ngram_taps = 0;
};

// ---- Layers. The streams are [tokens, streams, width] ----

Value norm_of_streams(Decoder& d, const Value& streams, std::string_view name) {
  const Value gains = d.floats(text(name, ".weight"), {streams.shape()[1].factor, d.model.width},
                               [&](double gain) { return gain + d.model.gain_offset; });
  return rms_norm(streams, {}, d.model.epsilon) * gains;
}

struct Reading {
  Value input;    // of a part
  Value weights;  // [tokens, streams, 1]: how much of the part's result each stream gets
};

Reading read_streams(Decoder& d, const Qwen4Settings& settings, const Value& streams,
                     std::string_view name, bool writes = true) {
  const auto count = static_cast<double>(settings.streams);
  const Value normalized = norm_of_streams(d, streams, text(name, "_norm"));
  const std::string down = text(name, "_down");
  const std::string inject = text(name, "_inject");
  std::vector<Decoder::Part> parts{{down, settings.rank}};
  if (writes) {
    parts.push_back({inject, settings.streams});
  }
  const std::vector<Value> projected =
      d.linear_parts(join_heads(normalized), text(name, "_down_inject"), parts);
  const Value gates = sigmoid(
      d.linear(silu(projected[0] / count), text(name, "_up"), settings.streams * d.model.width));
  return {mean(split_heads(gates, d.model.width) * normalized, 1),
          writes ? split_heads(2 * sigmoid(projected[1] / count), 1) : Value()};
}

Value ngram_embeddings(Decoder& d, const Qwen4Settings& settings) {
  const NgramHash& hash = settings.ngrams.at(d.layer);
  const Weight* table = d.model.find(kNgramTable, d.layer);
  const int64_t rows = table != nullptr && !table->shape.empty() ? table->shape[0] : INT32_MAX;
  hash.require_fit(rows, d.model.path);
  const Value found =
      join_heads(d.look_up(kNgramTable, {rows, settings.ngram_size}, ngram_rows(d, hash)));
  const char* scale = "per_layer_token_embd.scale";
  return d.has(scale) ? found * d.floats(scale, {1}) : found;
}

/// Each stream takes the embedding's value as far as it agrees with the embedding's key.
Value with_ngrams(Decoder& d, const Qwen4Settings& settings, const Value& streams) {
  const Value embeddings = ngram_embeddings(d, settings);
  const int64_t width = d.model.width;
  const Value keys =
      split_heads(d.linear(embeddings, "blk.#.ple_key", settings.streams * width), width);
  const Value scores = sum(norm_of_streams(d, keys, "blk.#.ple_norm_key") *
                               norm_of_streams(d, streams, "blk.#.ple_norm_query"),
                           2, true) /
                       std::sqrt(width);
  const Value roots = sqrt(maximum(abs(scores), 1e-6));
  const Value values = sigmoid(select(scores < 0, -roots, roots)) *
                       split_heads(d.linear(embeddings, "blk.#.ple_value", width), width);
  const int64_t dilation = std::ssize(settings.ngrams.at(d.layer).multipliers);
  const Value convolved = convolve(d, join_heads(norm_of_streams(d, values, "blk.#.ple_norm_conv")),
                                   "blk.#.ple_conv1d", settings.ngram_taps, dilation);
  return streams + values + split_heads(silu(convolved), width);
}

Value qwen4_mix(Decoder& d, const Qwen4Settings& settings, const Value& x) {
  const auto indexer = settings.indexers.find(d.layer);
  if (indexer == settings.indexers.end()) {
    return mix(d, x);
  }
  const Attention& attention = *d.settings().attention();
  return mix(d, x, attention, sparse_mask(d, x, indexer->second, *attention.rope));
}

Value qwen4_logits(Decoder& d) {
  const auto& settings = std::any_cast<const Qwen4Settings&>(d.model.own_settings);
  const int64_t width = d.model.width;
  const Value embedded = split_heads(d.embed(), width);
  Value streams = broadcast(embedded, {embedded.shape()[0], settings.streams, width});
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    if (settings.ngrams.contains(d.layer)) {
      streams = with_ngrams(d, settings, streams);
    }
    const Reading first = read_streams(d, settings, streams, "blk.#.hc_attn");
    streams = streams + first.weights * split_heads(qwen4_mix(d, settings, first.input), width);
    const Reading second = read_streams(d, settings, streams, "blk.#.hc_ffn");
    streams = streams + second.weights * split_heads(feed_forward(d, second.input), width);
  }
  const Value wanted = gather(streams, d.inputs.rows);
  return d.to_vocabulary(read_streams(d, settings, wanted, "output_hc", false).input);
}

// ---- Both kinds of file ----

void finish_qwen4_layers(Model& model, Activation gate, Qwen4Settings settings) {
  for (Layer& layer : model.layers) {
    if (Attention* attention = layer.attention()) {
      attention->input_norm = "blk.#.hc_attn_norm";
    } else {
      std::get<DeltaRule>(layer.mixer).gate = gate;
    }
  }
  model.own_settings = std::move(settings);
}

// ---- config.json ----

std::vector<int64_t> take_integers(Model& model, const std::string& name) {
  const auto tensor = model.weights.extract(name);
  if (!tensor || tensor.mapped().type_name != "I64") {
    refuse(model.path, "the tensor ", name, " is missing, or is not I64");
  }
  const std::string_view bytes = tensor.mapped().bytes;
  std::vector<int64_t> integers(bytes.size() / sizeof(int64_t));
  bytes.copy(reinterpret_cast<char*>(integers.data()), integers.size() * sizeof(int64_t));
  return integers;
}

void read_ngrams(const Config& config, Model& model, Qwen4Settings& settings) {
  for (const int64_t id : config.get_or("ple_layer_ids", std::vector<int64_t>())) {
    if (id < 1 || id > std::ssize(model.layers) || settings.ngrams.contains(id - 1)) {
      config.refuse("ple_layer_ids", " must count distinct layers from 1, and has ", id);
    }
    const std::string module = text("model.layers.", id - 1, ".ple.ple_embedding.");
    join_matrices(model.weights, module + "ngram_embedding.shard_*.weight", model.path);
    NgramHash& hash = settings.ngrams[id - 1];
    hash.multipliers = take_integers(model, module + "layer_multipliers");
    hash.first_rows = take_integers(model, module + "ngram_heads_offsets");
    hash.row_counts = take_integers(model, module + "ngram_heads_vocab_sizes");
    const char* end = "eos_token_id";
    hash.end_token = config[end].is_array() && !config[end].empty()
                         ? config.get<std::vector<int32_t>>(end)[0]
                         : config.get<int32_t>(end);
    const int64_t heads = (config.size("ngram_size") - 1) * config.size("heads_per_ngram");
    if (std::ssize(hash.multipliers) != config.size("ngram_size") ||
        std::ssize(hash.first_rows) != heads || heads == 0) {
      config.refuse("ngram_size", " and heads_per_ngram do not fit the tensors of ", module);
    }
    settings.ngram_size = config.size_or("ple_embed_dim", model.width) / heads;
    settings.ngram_taps = config.size("ple_conv_kernel_size");
  }
}

void read_qwen4_config(const Config& config, Model& model) {
  read_qwen3_5_mixers(config, model, {"qwen_sparse_attention", "full_attention"});
  read_qwen3_5_experts(config, model, config.get<bool>("norm_topk_prob"));
  Qwen4Settings settings{config.size("hc_count"), config.size("hc_lowrank")};
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    if (model.layers[layer].attention() != nullptr) {
      settings.indexers[layer] = {config.size("indexer_n_heads"), config.size("indexer_head_dim"),
                                  config.size("indexer_compress_ratio"),
                                  config.size("indexer_budget")};
    }
  }
  if (config.size_or("indexer_kv_heads", 1) != 1) {
    config.refuse("indexer_kv_heads", " must be 1");
  }
  read_ngrams(config, model, settings);
  const char* gate = config.is_set("output_gate_type") ? "output_gate_type" : "hidden_act";
  finish_qwen4_layers(
      model, config[gate] == "sigmoid" ? Activation::Sigmoid : read_activation(config, gate),
      std::move(settings));
}

// ---- GGUF ----

void read_qwen4_keys(const Keys& keys, Model& model) {
  read_qwen3_5_keys(keys, model);
  Qwen4Settings settings{keys.size("hyper_connection.count"),
                         keys.size("hyper_connection.low_rank")};
  const std::vector<int64_t> blocks = keys.per_layer("attention.compress_ratios", model);
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    if (model.layers[layer].attention() != nullptr && !blocks.empty() && blocks[layer] != 0) {
      settings.indexers[layer] = {keys.size("attention.indexer.head_count"),
                                  keys.size("attention.indexer.key_length"), blocks[layer],
                                  keys.size("attention.indexer.top_k")};
    } else {
      model.mark_spare(text("blk.", layer, ".indexer."));
    }
  }
  const std::vector<int64_t> layers = keys.integers("ple.layers");
  if (!layers.empty()) {
    if (layers.size() > 1 || layers[0] < 0 || layers[0] >= std::ssize(model.layers)) {
      keys.refuse("ple.layers", " must name one of the model's layers");
    }
    settings.ngrams[layers[0]] = {
        keys.integers("ple.layer_multipliers"), keys.integers("ple.head_offsets"),
        keys.integers("ple.head_vocab_sizes"), keys.size_or_zero("ple.eos_token_id")};
    settings.ngram_size = keys.size("embedding_length_per_layer_input");
    settings.ngram_taps = keys.size("ple.conv_kernel");
  }
  finish_qwen4_layers(model, Activation::Sigmoid, std::move(settings));
}

void write_ngram_keys(const Qwen4Settings& settings, GgufKeys& keys) {
  const auto& [layer, hash] = *settings.ngrams.begin();
  const int64_t longest = std::ssize(hash.multipliers);
  keys.set_list("ple.layers", std::vector{static_cast<int32_t>(layer)});
  keys.set_count("ple.ngram_size", longest);
  keys.set_count("ple.heads_per_ngram", std::ssize(hash.first_rows) / (longest - 1));
  keys.set_count("ple.conv_kernel", settings.ngram_taps);
  keys.set_count("ple.eos_token_id", hash.end_token);
  keys.set_count("embedding_length_per_layer_input", settings.ngram_size);
  for (const auto& [key, numbers] : {std::pair("ple.layer_multipliers", &hash.multipliers),
                                     {"ple.head_offsets", &hash.first_rows},
                                     {"ple.head_vocab_sizes", &hash.row_counts}}) {
    keys.set_list(key, std::vector<uint64_t>(numbers->begin(), numbers->end()));
  }
}

void write_qwen4_keys(const Model& model, WrittenKeys& keys) {
  write_qwen3_5_keys(model, keys);
  const auto& settings = std::any_cast<const Qwen4Settings&>(model.own_settings);
  keys.own.set_count("hyper_connection.count", settings.streams);
  keys.own.set_count("hyper_connection.low_rank", settings.rank);
  std::vector<int32_t> blocks(model.layers.size());
  for (const auto& [layer, indexer] : settings.indexers) {
    blocks[layer] = static_cast<int32_t>(indexer.block);
    keys.own.set_count("attention.indexer.head_count", indexer.heads);
    keys.own.set_count("attention.indexer.key_length", indexer.head_size);
    keys.own.set_count("attention.indexer.top_k", indexer.budget);
  }
  keys.own.set_list("attention.compress_ratios", blocks);
  if (!settings.ngrams.empty()) {
    write_ngram_keys(settings, keys.own);
  }
}

/// An indexer's queries and keys get matrices of their own.
void write_qwen4_tensors(const Model& model, Conversions& tensors) {
  const auto& settings = std::any_cast<const Qwen4Settings&>(model.own_settings);
  for (const auto& [layer, indexer] : settings.indexers) {
    const std::string prefix = text("blk.", layer, ".indexer.");
    const auto both = std::ranges::find(tensors, prefix + "qk_proj.weight", &Conversion::name);
    const int64_t queries = indexer.heads * indexer.head_size;
    const Conversion for_keys =
        both->with_rows(numbers_from(queries, indexer.head_size)).named(prefix + "k_proj.weight");
    *both = both->with_rows(numbers_from(0, queries)).named(prefix + "q_proj.weight");
    tensors.insert(both, for_keys);
  }
}

const char* unknown_to_qwen4(const Model& model) {
  const auto& settings = std::any_cast<const Qwen4Settings&>(model.own_settings);
  for (const auto& [layer, hash] : settings.ngrams) {
    if (settings.ngrams.size() > 1 || model.layers[layer].attention() != nullptr) {
      return "ple_layer_ids";
    }
    if (settings.ngram_size * std::ssize(hash.first_rows) != model.width) {
      return "ple_embed_dim";
    }
  }
  return unknown_beyond_llama(model);
}

Names qwen4_names() {
  Names names = qwen3_5_names() | in_layers({{"indexer.qk_proj", "self_attn.indexer.index_qk_proj"},
                                             {"indexer.q_norm", "self_attn.indexer.q_layernorm"},
                                             {"indexer.k_norm", "self_attn.indexer.k_layernorm"},
                                             {"ple_key", "ple.key_proj"},
                                             {"ple_value", "ple.value_proj"},
                                             {"ple_norm_key", "ple.norm_key"},
                                             {"ple_norm_query", "ple.norm_query"},
                                             {"ple_norm_conv", "ple.norm_conv"},
                                             {"ple_conv1d", "ple.conv1d"}});
  for (const char* table : {"ngram_embedding.shard_*", "ngram_embedding"}) {
    names.push_back({"per_layer_token_embd", text("model.layers.#.ple.ple_embedding.", table)});
  }
  for (const auto& [name, module] : Names{{"blk.#.hc_attn", "model.layers.#.attn_hyper_connection"},
                                          {"blk.#.hc_ffn", "model.layers.#.mlp_hyper_connection"},
                                          {"output_hc", "model.hyper_connection_mixer"}}) {
    names.insert(names.end(), {{name + "_norm", module + ".hc_norm"},
                               {name + "_down", module + ".input_mix_weight_down"},
                               {name + "_up", module + ".input_mix_weight_up"},
                               {name + "_inject", module + ".block_inject_weight"}});
  }
  return names;
}

}  // namespace

Families qwen4_exp_families() {
  return {{.model_type = "qwen4_exp_text",
           .wrappers = {"qwen4_exp"},
           .name_in_gguf = "qwen4exp",
           .defaults = usual_defaults(qwen3_5_moe_defaults() + R"(, "partial_rotary_factor": 1,
               "num_experts": 512, "num_experts_per_tok": 10, "norm_topk_prob": true,
               "hc_count": 4, "hc_lowrank": 320, "ple_conv_kernel_size": 4, "ngram_size": 3,
               "heads_per_ngram": 8)"),
           .read_config = read_qwen4_config,
           .read_keys = read_qwen4_keys,
           .logits = qwen4_logits,
           .names = qwen4_names(),
           .write_keys = write_qwen4_keys,
           .write_tensors = write_qwen4_tensors,
           .unknown_to_gguf = unknown_to_qwen4,
           .tokenizer_class = "Qwen3_5Tokenizer"}};
}

}  // namespace tenon::models
