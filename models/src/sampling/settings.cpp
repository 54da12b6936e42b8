#include "sampling/settings.hpp"

#include "error.hpp"
#include "files/config.hpp"
#include "files/gguf_writer.hpp"

namespace tenon::models {
namespace {

/// Past this, a setting would overflow the f32 that it is applied in.
constexpr double kLargestSetting = 1e6;

constexpr const char* kTopKKey = "general.sampling.top_k";
constexpr std::array<std::pair<const char*, double SamplingSettings::*>, 4> kRealSamplingKeys{
    {{"general.sampling.temp", &SamplingSettings::temperature},
     {"general.sampling.top_p", &SamplingSettings::top_p},
     {"general.sampling.min_p", &SamplingSettings::min_p},
     {"general.sampling.penalty_repeat", &SamplingSettings::repetition_penalty}}};

SamplingSettings checked(const SamplingSettings& settings, const std::string& file) {
  if (const std::optional<std::string> fault = settings.fault()) {
    refuse(file, *fault);
  }
  return settings;
}

}  // namespace

std::optional<std::string> SamplingSettings::fault() const {
  struct Range {
    const char* name;
    double value;
    double least;
    double most;
  };
  for (const auto& [name, value, least, most] :
       {Range{"temperature", temperature, 0, kLargestSetting},
        Range{"top_k", static_cast<double>(top_k), -1, INT32_MAX}, Range{"top_p", top_p, 0, 1},
        Range{"min_p", min_p, 0, 1},
        Range{"repetition_penalty", repetition_penalty, 1 / kLargestSetting, kLargestSetting},
        Range{"presence_penalty", presence_penalty, -kLargestSetting, kLargestSetting},
        Range{"frequency_penalty", frequency_penalty, -kLargestSetting, kLargestSetting}}) {
    if (!(value >= least && value <= most)) {
      return text(name, " is ", value, ", and must be from ", least, " to ", most);
    }
  }
  return std::nullopt;
}

SamplingSettings read_sampling(const Config& generation) {
  SamplingSettings settings;
  if (generation.get_or("do_sample", generation.is_set("temperature"))) {
    // What the file lacks is as in transformers.
    settings = {.temperature = generation.get_or("temperature", 1.0), .top_k = 50, .top_p = 1};
  }
  settings.top_k = generation.get_or("top_k", generation.has("top_k") ? 0 : settings.top_k);
  settings.top_p = generation.get_or("top_p", settings.top_p);
  settings.min_p = generation.get_or("min_p", 0.0);
  settings.repetition_penalty = generation.get_or("repetition_penalty", 1.0);
  settings.presence_penalty = generation.get_or("presence_penalty", 0.0);
  settings.frequency_penalty = generation.get_or("frequency_penalty", 0.0);
  return checked(settings, generation.file());
}

SamplingSettings read_sampling(const Gguf& gguf) {
  SamplingSettings settings;
  for (const auto& [key, setting] : kRealSamplingKeys) {
    settings.*setting = gguf.number(key).value_or(settings.*setting);
  }
  if (const std::optional<double> top_k = gguf.number(kTopKKey)) {
    settings.top_k = *top_k >= 1 && *top_k <= INT32_MAX ? static_cast<int64_t>(*top_k) : 0;
  }
  return checked(settings, gguf.name());
}

void add_sampling(const SamplingSettings& settings, GgufKeys& keys) {
  if (settings == SamplingSettings()) {
    return;
  }
  for (const auto& [key, setting] : kRealSamplingKeys) {
    keys.set_real(key, settings.*setting);
  }
  keys.set_count(kTopKKey, std::max<int64_t>(settings.top_k, 0));
}

}  // namespace tenon::models
