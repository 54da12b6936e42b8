// A folder's tensors, under GGUF's names and in the arrangements that llama.cpp expects.
#include <algorithm>
#include <cmath>

#include "error.hpp"
#include "writing/writing.hpp"

namespace tenon::models {
namespace {

/// Each tensor that the family has a name for, as it is. Where two names stand for one tensor, the
/// later one is the family's own.
Conversions named_tensors(const Model& model) {
  Conversions all;
  std::map<std::string, size_t> places;  // by the folder's names
  for (int64_t layer = 0; layer < std::ssize(model.layers); ++layer) {
    for (const auto& [stem, unused] : model.family.names) {
      for (const std::string_view suffix : {"", ".weight", ".bias", ".scale"}) {
        const auto found = model.weights.find(model.name_in_files(text(stem, suffix), layer));
        if (found == model.weights.end()) {
          continue;
        }
        const std::string name = with_layer(text(stem, suffix), layer);
        Weight source = found->second;
        if (name.find("conv") != std::string::npos && source.shape.size() == 3) {
          source.shape = {source.shape[0], source.shape[1] * source.shape[2]};
        }
        const auto [place, is_new] = places.try_emplace(found->first, all.size());
        all.resize(all.size() + (is_new ? 1 : 0));
        all[place->second] = Conversion::of(name, source);
      }
    }
  }
  return all;
}

class LayerTensors {
 public:
  LayerTensors(const Model& model, int64_t layer, Conversions& all)
      : model_(model), prefix_(text("blk.", layer, ".")), all_(all) {}

  void arrange(const std::monostate& /*none*/) {}
  void arrange(const ShortConvolution& /*settings*/) {}

  /// Each row comes beside the one that RoPE pairs it with.
  void arrange(const Attention& attention) {
    if (!model_.family.interleaved_in_gguf) {
      return;
    }
    const int64_t size = attention.head_size;
    for (const char* name : {"attn_q.weight", "attn_q.bias", "attn_k.weight", "attn_k.bias"}) {
      change(name, [&](const Conversion& old) {
        std::vector<int64_t> order = numbers_from(0, old.shape[0]);
        for (int64_t& row : order) {
          row = row / size * size + row % size / 2 + row % 2 * (size / 2);
        }
        return old.with_rows(order);
      });
    }
  }

  /// One matrix for each head brings queries into the latent's space, and one brings results out.
  void arrange(const LatentAttention& settings) {
    split("attn_kv_b.weight", [&](const Conversion& old) {
      const Conversion heads = old.stacked(settings.heads);
      return std::pair(heads.with_rows(numbers_from(0, settings.plain_size))
                           .transposed()
                           .named(prefix_ + "attn_k_b.weight"),
                       heads.with_rows(numbers_from(settings.plain_size, settings.value_size))
                           .named(prefix_ + "attn_v_b.weight"));
    });
  }

  /// In a folder, neighbouring value heads share a key head. In GGUF they take turns among them.
  void arrange(const DeltaRule& rule) {
    const auto order = [&](int64_t skipped, int64_t size) {
      std::vector<int64_t> rows = numbers_from(0, skipped);
      for (int64_t head = 0; head < rule.value_heads; ++head) {
        const int64_t old =
            head % rule.key_heads * (rule.value_heads / rule.key_heads) + head / rule.key_heads;
        std::ranges::copy(numbers_from(skipped + old * size, size), std::back_inserter(rows));
      }
      return rows;
    };
    const auto reorder = [&](const char* name, int64_t skipped, int64_t size) {
      change(name, [&](const Conversion& old) { return old.with_rows(order(skipped, size)); });
    };
    const int64_t queries_and_keys = 2 * rule.key_heads * rule.key_size;
    for (const char* name : {"attn_qkv.weight", "ssm_conv1d.weight"}) {
      reorder(name, queries_and_keys, rule.value_size);
    }
    reorder("attn_gate.weight", 0, rule.value_size);
    for (const char* name : {"ssm_beta.weight", "ssm_alpha.weight", "ssm_a", "ssm_dt.bias"}) {
      reorder(name, 0, 1);
    }
    change("ssm_out.weight",
           [&](const Conversion& old) { return old.with_columns(order(0, rule.value_size)); });
    change("ssm_a", as_decay_rates);
  }

  void arrange(const StateSpace& mamba) {
    change("ssm_a", as_decay_rates);
    for (const char* name : {"ssm_a", "ssm_d"}) {
      change(name, [&](const Conversion& old) { return old.reshaped({mamba.heads, 1}); });
    }
    change("ssm_norm.weight", [&](const Conversion& old) {
      return old.reshaped({mamba.groups, mamba.heads / mamba.groups * mamba.head_size});
    });
  }

  /// Gate and up become matrices of their own.
  void arrange(const Experts& experts) {
    for (const char* name : {"ffn_gate_up_exps.weight", "ffn_down_exps.weight"}) {
      change(name, [&](const Conversion& old) {
        return experts.transposed && old.format == 0 ? old.transposed() : old;
      });
    }
    const int64_t hidden = experts.each.hidden;
    for (const std::string suffix : {".weight", ".bias"}) {
      split("ffn_gate_up_exps" + suffix, [&](const Conversion& old) {
        const auto part = [&](const char* name, int64_t side) {
          const std::vector<int64_t> order = experts.interleaved
                                                 ? numbers_from(side, hidden, 2)
                                                 : numbers_from(side * hidden, hidden);
          return (suffix == ".bias" ? old.with_columns(order) : old.with_rows(order))
              .named(text(prefix_, name, suffix));
        };
        return std::pair(part("ffn_gate_exps", 0), part("ffn_up_exps", 1));
      });
    }
  }

 private:
  /// A folder holds the logarithms of their magnitudes.
  static Conversion as_decay_rates(const Conversion& old) {
    return old.with_values([](double stored) { return -std::exp(stored); });
  }

  template <class Change>
  void change(const std::string& name, Change to) {
    if (const auto found = std::ranges::find(all_, prefix_ + name, &Conversion::name);
        found != all_.end()) {
      *found = to(*found);
    }
  }

  template <class Split>
  void split(const std::string& name, Split into) {
    if (const auto found = std::ranges::find(all_, prefix_ + name, &Conversion::name);
        found != all_.end()) {
      auto [first, second] = into(*found);
      *found = std::move(second);
      all_.insert(found, std::move(first));
    }
  }

  const Model& model_;
  std::string prefix_;
  Conversions& all_;
};

}  // namespace

Conversions folder_tensors(const Model& model) {
  Conversions all = named_tensors(model);
  for (Conversion& each : all) {
    if (model.family.transposed_in_folders && each.name.starts_with("blk.") &&
        each.shape.size() == 2) {
      each = each.transposed();
    }
    // The norm within a recurrent layer has no offset.
    if (model.gain_offset != 0 && each.name.find("norm") != std::string::npos &&
        each.name.find("ssm_norm") == std::string::npos) {
      each = each.with_values([offset = model.gain_offset](double gain) { return gain + offset; });
    }
  }
  for (int64_t number = 0; number < std::ssize(model.layers); ++number) {
    const Layer& layer = model.layers[number];
    LayerTensors tensors(model, number, all);
    std::visit([&](const auto& mixer) { tensors.arrange(mixer); }, layer.mixer);
    if (layer.experts) {
      tensors.arrange(*layer.experts);
    }
  }
  if (const std::optional<RopeSettings> rope = rope_in_gguf(model);
      rope && !rope->divisors.empty()) {
    all.insert(all.begin(), Conversion::of("rope_freqs.weight", rope->divisors));
  }
  if (model.family.write_tensors != nullptr) {
    model.family.write_tensors(model, all);
  }
  return all;
}

}  // namespace tenon::models
