#include "layers/layers.hpp"

namespace tenon::models {

Value mix(Decoder& d, const Value& x) {
  return std::visit(
      [&]<class Settings>(const Settings& settings) {
        if constexpr (std::is_same_v<Settings, std::monostate>) {
          return x;
        } else {
          return mix(d, x, settings);
        }
      },
      d.settings().mixer);
}

Value final_logits(Decoder& d, const Value& x, std::string_view norm) {
  return d.to_vocabulary(d.norm(gather(x, d.inputs.rows), norm));
}

Value pre_norm_logits(Decoder& d, const NormNames& norms) {
  const bool chooses_early = static_cast<bool>(d.inputs.starts);
  Value x = d.embed();
  for (d.layer = 0; d.layer < std::ssize(d.model.layers); ++d.layer) {
    const Layer& layer = d.settings();
    if (!std::holds_alternative<std::monostate>(layer.mixer)) {
      x = x + mix(d, d.norm(x, "blk.#.attn_norm"));
    }
    // A ragged run is mostly of prompts, and nothing reads their last feed-forward parts.
    if (chooses_early && &layer == &d.model.layers.back()) {
      x = gather(x, d.inputs.rows);
    }
    if (layer.dense || layer.experts) {
      x = x + feed_forward(d, d.norm(x, norms.feed_forward));
    }
  }
  return chooses_early ? d.to_vocabulary(d.norm(x, norms.output))
                       : final_logits(d, x, norms.output);
}

Value usual_logits(Decoder& d) { return pre_norm_logits(d, {}); }

}  // namespace tenon::models
