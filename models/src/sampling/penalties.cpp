#include "sampling/penalties.hpp"

namespace tenon::models {

Penalties::Penalties(const SamplingSettings& settings, std::span<const int32_t> prompt)
    : settings_(settings) {
  if (settings.repetition_penalty == 1) {
    return;
  }
  for (const int32_t token : prompt) {
    adjustments_[entry(token).place].divisor = static_cast<float>(settings.repetition_penalty);
  }
}

void Penalties::count(int32_t generated) {
  if (!settings_.penalizes()) {
    return;
  }
  auto& [place, count] = entry(generated);
  ++count;
  adjustments_[place].divisor = static_cast<float>(settings_.repetition_penalty);
  adjustments_[place].penalty =
      static_cast<float>(settings_.presence_penalty + count * settings_.frequency_penalty);
}

Penalties::Entry& Penalties::entry(int32_t token) {
  const auto [found, added] = entries_.try_emplace(token, Entry{adjustments_.size()});
  if (added) {
    adjustments_.push_back({token});
  }
  return found->second;
}

}  // namespace tenon::models
