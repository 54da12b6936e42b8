#include "tuning/store.hpp"

#include <bit>
#include <iomanip>
#include <sstream>

#include "support/error.hpp"

namespace tenon::core {
namespace {

constexpr std::string_view kFormat = "tenon-tuning 1\n";
constexpr size_t kMostVerdicts = 4096;

/// Rounds up to 1, 2, 3, 4, 6, 8, 12 and so on.
int64_t bucket_top(int64_t size) {
  const auto power = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size)));
  return size <= 2 ? size : size <= power / 4 * 3 ? power / 4 * 3 : power;
}

std::string identity_of(const Device& device) {
  const Plugin& plugin = *device.offer().plugin;
  const Settings& settings = device.runtime().settings();
  std::string identity =
      text(kFormat, plugin.name(), ", ", device.info().name, "\n", device.info().driver, "\n",
           plugin.fingerprint(), "\n", device.features(), " ", device.info().compute_units, "\n");
  for (const auto& [name, values] : settings.tuning.axes) {
    for (const int64_t value : values) {
      identity += text(name, "=", value, " ");
    }
  }
  return identity + "\n";
}

// An entry is a line for people, and then numbers and names between spaces.

std::string encode(const Verdict& verdict) {
  std::ostringstream content;
  content.imbue(std::locale::classic());
  content << verdict.summary << '\n'
          << static_cast<int>(verdict.kind) << ' ' << verdict.whole << ' '
          << verdict.default_seconds << ' ' << verdict.seconds << ' ' << verdict.roofline_seconds
          << ' ' << std::quoted(verdict.candidate);
  for (const int64_t value : verdict.schedule) {
    content << ' ' << value;
  }
  return content.str();
}

std::optional<Verdict> decode(const std::string& entry) {
  std::istringstream content(entry);
  content.imbue(std::locale::classic());
  Verdict verdict;
  int kind = -1;
  std::getline(content, verdict.summary);
  content >> kind >> verdict.whole >> verdict.default_seconds >> verdict.seconds >>
      verdict.roofline_seconds >> std::quoted(verdict.candidate);
  if (!content || kind < 0 || kind > static_cast<int>(Verdict::Kind::Unfused)) {
    return std::nullopt;
  }
  verdict.kind = static_cast<Verdict::Kind>(kind);
  for (int64_t value = 0; content >> value;) {
    verdict.schedule.push_back(value);
  }
  return verdict;
}

}  // namespace

std::filesystem::path tuning_folder(const Settings& settings) {
  return settings.cache_dir.empty() ? "" : settings.cache_dir / "tuning";
}

std::string describe_tuning_entry(std::string_view key, std::string_view content) {
  key.remove_prefix(key.find('\n') + 1);
  return text(key.substr(0, key.find('\n')), ": ", content.substr(0, content.find('\n')));
}

Store::Store(const Device& device)
    : device_(device),
      identity_(identity_of(device)),
      caches_{BinaryCache(tuning_folder(device.runtime().settings()),
                          device.runtime().settings().cache_limit),
              BinaryCache(device.runtime().settings().tuning.shipped_dir)} {}

std::string Store::bucket_of(const sdk::Request& request) const {
  sdk::Request rounded = request;
  rounded.precision = sdk::AbiRequest(request, device_.abi_minor()).get()->precision;
  for (sdk::Symbol& symbol : rounded.symbols) {
    symbol = {0, bucket_top(symbol.maximum), 1};
  }
  for (sdk::Value& value : rounded.values) {
    value.alignment = 0;
    for (int axis = 0; axis < value.rank(); ++axis) {
      const bool steps = value.shape[axis] != 1 && value.strides[axis] != 0;
      value.strides[axis] = !steps ? 0 : value.strides[axis] == 1 ? 1 : 2;
      value.shape[axis].factor = bucket_top(value.shape[axis].factor);
    }
  }
  // The room in a cache says nothing of the work.
  for (const sdk::Node& node : rounded.nodes) {
    if (node.op == TENON_OP_SCATTER) {
      rounded.values[node.outputs[0]].shape[0] = 0;
    } else if (node.op == TENON_OP_ATTENTION && node.input(3) != kNone && node.input(5) == kNone) {
      rounded.values[node.inputs[1]].shape[1] = rounded.values[node.inputs[2]].shape[1] = 0;
    } else if (node.op == TENON_OP_ATTENTION && node.input(3) != kNone) {
      rounded.values[node.inputs[1]].shape[0] = rounded.values[node.inputs[2]].shape[0] = 0;
    }
  }
  return sdk::to_string(rounded);
}

std::optional<std::string> Store::load(const std::string& name) const {
  const std::optional<std::string> own = caches_[0].load(identity_ + name);
  return own ? own : caches_[1].load(identity_ + name);
}

void Store::save(const std::string& name, const std::string& content) const {
  if (!caches_[0].store(identity_ + name, content)) {
    device_.runtime().log().write(TENON_LOG_INFO,
                                  "a tuning result was not cached: check cache_dir");
  }
}

std::optional<Verdict> Store::find(const std::string& bucket) {
  if (const auto known = verdicts_.find(bucket); known != verdicts_.end()) {
    return known->second;
  }
  // A whole search that was shipped is worth more than one of the user's that a budget cut short.
  std::optional<Verdict> best;
  for (const BinaryCache& cache : caches_) {
    const std::optional<Verdict> verdict = decode(cache.load(identity_ + bucket).value_or(""));
    best = verdict && (!best || (verdict->whole && !best->whole)) ? verdict : best;
  }
  if (best) {
    remember(bucket, *best);
  }
  return best;
}

void Store::remember(const std::string& bucket, const Verdict& verdict) {
  if (verdicts_.size() >= kMostVerdicts) {
    verdicts_.clear();
  }
  verdicts_[bucket] = verdict;
}

void Store::keep(const std::string& bucket, const Verdict& verdict) {
  remember(bucket, verdict);
  save(bucket, encode(verdict));
}

const Roofline& Store::roofline() {
  if (roofline_) {
    return *roofline_;
  }
  Roofline rates;
  std::stringstream content(load("calibration").value_or(""));
  content.imbue(std::locale::classic());
  content.ignore(INT32_MAX, '\n');
  if (!(content >> rates.bytes_per_second >> rates.f32_per_second >> rates.narrow_per_second >>
        rates.launch_seconds)) {
    rates = Roofline::measure(device_);
    content.clear();
    content.str("");
    content << "calibration, " << std::setprecision(4) << rates.bytes_per_second / 1e9 << " GB/s\n"
            << rates.bytes_per_second << ' ' << rates.f32_per_second << ' '
            << rates.narrow_per_second << ' ' << rates.launch_seconds;
    save("calibration", content.str());
  }
  return roofline_.emplace(rates);
}

}  // namespace tenon::core
