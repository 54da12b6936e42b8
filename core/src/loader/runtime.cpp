#include "loader/runtime.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "support/error.hpp"
#include "support/names.hpp"
#include "tenon/sdk/pci.hpp"

namespace tenon::core {

namespace fs = std::filesystem;

Runtime::Runtime(const TenonRuntimeOptions& options)
    : settings_(Settings::load({options.settings, options.setting_count})),
      log_(options.log, options.log_user, settings_.log_level),
      fusion_log_(settings_.fusion, log_),
      trace_(settings_),
      own_plugins_(own_folder() / "tenon" / "plugins") {
  for (const fs::path& place : settings_.plugin_path) {
    search(place, true);
  }
  search(own_plugins_, false);

  std::multimap<uint32_t, std::string> ranked;
  for (const Find& find : finds_) {
    if (find.plugin) {
      ranked.emplace(find.plugin->api().rank, find.name);
    }
  }
  for (const auto& [rank, name] : ranked) {
    names_by_rank_.push_back(name);
  }
}

void Runtime::search(const fs::path& place, bool named) {
  std::error_code error;
  if (fs::is_regular_file(place, error)) {
    load(place);
    return;
  }
  std::vector<fs::path> files;
  for (fs::directory_iterator each(place, error), end; !error && each != end;
       each.increment(error)) {
    if (each->path().extension() == ".so") {
      files.push_back(each->path());
    }
  }
  if (error && named) {
    reject(finds_.emplace_back(Find{place, ""}),
           text("it cannot be searched for plugins: ", error.message()));
  }
  std::ranges::sort(files);
  for (const fs::path& file : files) {
    load(file);
  }
}

void Runtime::load(const fs::path& file) {
  std::string name = file.stem();
  name.erase(0, name.starts_with("libtenon_") ? 9 : 0);
  try {
    const fs::path real = fs::weakly_canonical(file);
    if (std::ranges::count(seen_, real) > 0) {
      return;
    }
    seen_.push_back(real);
    auto plugin = std::make_unique<Plugin>(file, settings_, log_);
    name = plugin->name();
    finds_.push_back({file, name, std::move(plugin)});
  } catch (const std::runtime_error& error) {
    reject(finds_.emplace_back(Find{file, name}), error.what());
  }
}

void Runtime::reject(Find& find, std::string reason) const {
  find.plugin.reset();
  find.reason = std::move(reason);
  find.entry = {sizeof find.entry, 0, find.path.c_str(), find.reason.c_str()};
  log_.write(TENON_LOG_INFO, text(find.path, " is not used: ", find.reason));
}

void Runtime::start(std::string_view name) const {
  const Find* first = nullptr;
  for (Find& find : finds_) {
    if (!find.plugin || find.name != name) {
      continue;
    }
    try {
      if (first != nullptr) {
        fail(TENON_UNAVAILABLE, "a plugin named ", name, " was found first, at ", first->path);
      }
      if (!find.started) {
        trace_.span("start a plugin", find.name, [&] { find.plugin->start(); });
      }
      first = &find;
    } catch (const std::runtime_error& error) {
      const auto* known = dynamic_cast<const sdk::Error*>(&error);
      find.leaves_gpu_unused = known != nullptr && known->status() == TENON_DEVICE_FAILED;
      reject(find, error.what());
      continue;
    }
    const Plugin& plugin = *find.plugin;
    for (uint32_t index = 0; !find.started && index < plugin.devices().size(); ++index) {
      Offer& offer = offers_.emplace_back(Offer{&plugin, index, text(name, ":", index)});
      offer.entry = {sizeof offer.entry,    0,
                     offer.id.c_str(),      plugin.api().name,
                     plugin.path().c_str(), &plugin.devices()[index]};
      find_hardware(offer);
    }
    find.started = true;
  }
}

void Runtime::find_hardware(Offer& offer) const {
  // A plugin lists no GPU twice, whatever its driver says of their identities.
  const auto taken = [&](const Offer& other) {
    return offer.entry.info->device_class < TENON_CLASS_CPU &&
           std::ranges::any_of(
               offers_,
               [&](const Offer& sibling) {
                 return sibling.plugin == offer.plugin && sibling.ledger == other.ledger;
               });
  };
  const auto same = std::ranges::find_if(offers_, [&](const Offer& other) {
    return &other != &offer && same_hardware(*offer.entry.info, *other.entry.info) && !taken(other);
  });
  const bool known = same != offers_.end();
  offer.entry.hardware = known ? same->entry.hardware : static_cast<uint32_t>(ledgers_.size());
  offer.ledger =
      known ? same->ledger
            : &ledgers_.emplace_back(offer.entry.info->memory_bytes, settings_.memory_limit);
}

const Offer* Runtime::first_of_class(TenonDeviceClass wanted) const {
  for (const std::string& name : names_by_rank_) {
    start(name);
    for (const Offer& offer : offers_) {
      if (offer.plugin->name() == name && offer.entry.info->device_class == wanted) {
        return &offer;
      }
    }
  }
  return nullptr;
}

const Offer* Runtime::with_matrices(const Offer* offer) const {
  const auto has_matrices = [](const Offer& each) {
    return (each.entry.info->features & TENON_FEATURE_COOPERATIVE_MATRIX) != 0;
  };
  const TenonDeviceInfo& info = *offer->entry.info;
  if (has_matrices(*offer) || offer->plugin->api().rank >= TENON_RANK_VULKAN ||
      info.device_class >= TENON_CLASS_CPU || *info.pci_address == '\0') {
    return offer;
  }
  for (const std::string& name : names_by_rank_) {
    start(name);
    for (const Offer& other : offers_) {
      if (other.plugin->name() == name && other.ledger == offer->ledger && has_matrices(other)) {
        return &other;
      }
    }
  }
  return offer;
}

const Offer* Runtime::best_offer() const {
  if (const Offer* discrete = first_of_class(TENON_CLASS_DISCRETE)) {
    return with_matrices(discrete);
  }
  const std::vector<const Offer*> all = ordered_offers();
  return all.empty() ? nullptr : all.front();
}

void Runtime::warn_of_unused_gpus(const Offer& chosen) const {
  const TenonDeviceClass chosen_class = chosen.entry.info->device_class;
  const auto place = [&](std::string_view name) { return std::ranges::find(names_by_rank_, name); };
  bool said = false;
  for (const Find& find : finds_) {
    if (find.leaves_gpu_unused &&
        (chosen_class >= TENON_CLASS_CPU || place(find.name) < place(chosen.plugin->name()))) {
      log_.write(TENON_LOG_WARNING, text("the ", find.name, " plugin cannot use its GPU, so ",
                                         chosen.id, " is chosen: ", find.reason));
      said = true;
    }
  }
  if (said || chosen_class == TENON_CLASS_DISCRETE) {
    return;
  }
  // No driver may know of a GPU, so the bus is asked. A device that gives no address may be any.
  std::vector<sdk::PciGpu> unused = sdk::pci_gpus();
  size_t unplaced = 0;
  for (const Offer& offer : offers_) {
    const TenonDeviceInfo& info = *offer.entry.info;
    std::erase_if(unused, [&](const sdk::PciGpu& gpu) { return gpu.address == info.pci_address; });
    unplaced += info.device_class < TENON_CLASS_CPU && *info.pci_address == '\0' ? 1 : 0;
  }
  if (unused.size() <= unplaced) {
    return;
  }
  for (const sdk::PciGpu& gpu : unused) {
    log_.write(
        TENON_LOG_WARNING,
        text("no plugin can use the ", gpu.vendor, " GPU at ", gpu.address, ", so ", chosen.id,
             " is chosen: install ", gpu.drivers,
             ", and let this process reach the GPU. `tenon devices` gives each plugin's reason"));
  }
}

std::vector<const Offer*> Runtime::ordered_offers() const {
  std::ranges::for_each(names_by_rank_, [&](const std::string& name) { start(name); });
  std::vector<const Offer*> all;
  std::ranges::transform(offers_, std::back_inserter(all), [](const Offer& each) { return &each; });
  std::ranges::stable_sort(all, {}, [&](const Offer* offer) {
    return std::pair(offer->entry.info->device_class,
                     std::ranges::find(names_by_rank_, offer->plugin->name()));
  });
  if (!all.empty()) {
    const auto best = std::ranges::find(all, with_matrices(all.front()));
    std::rotate(all.begin(), best, best + 1);
  }
  return all;
}

std::vector<const Offer*> Runtime::offers() const {
  const std::scoped_lock lock(mutex_);
  return ordered_offers();
}

std::vector<const TenonRejection*> Runtime::rejections() const {
  const std::scoped_lock lock(mutex_);
  ordered_offers();
  std::vector<const TenonRejection*> all;
  for (const Find& find : finds_) {
    if (!find.plugin) {
      all.push_back(&find.entry);
    }
  }
  return all;
}

const Offer* Runtime::processor() const {
  const std::scoped_lock lock(mutex_);
  start("cpu");
  const auto own = std::ranges::find(offers_, "cpu:0", &Offer::id);
  return own != offers_.end() ? &*own : first_of_class(TENON_CLASS_CPU);
}

const Offer& Runtime::choose(std::string_view name) const {
  const std::scoped_lock lock(mutex_);
  const std::string wanted = lower_case(name);
  const std::string plugin = wanted.substr(0, wanted.find(':'));
  if (const Offer* best = wanted == "auto" ? best_offer() : nullptr) {
    if (!std::exchange(warned_, true)) {
      warn_of_unused_gpus(*best);
    }
    return *best;
  }
  start(plugin);
  const Offer* named = nullptr;
  bool loaded = false;
  for (const Offer& offer : offers_) {
    loaded = loaded || offer.plugin->name() == plugin;
    const bool better =
        wanted == offer.plugin->name() &&
        (named == nullptr || offer.entry.info->device_class < named->entry.info->device_class);
    named = wanted == offer.id || better ? &offer : named;
  }
  if (named != nullptr) {
    return *named;
  }
  std::string ids;
  for (const Offer* offer : ordered_offers()) {
    ids += text(ids.empty() ? "" : ", ", offer->id);
  }
  for (const Find& find : finds_) {
    if (!loaded && !find.plugin && (find.name == plugin || wanted == "auto")) {
      fail(TENON_UNAVAILABLE, "there is no device \"", name, "\": ", find.path,
           " is not used: ", find.reason);
    }
  }
  if (offers_.empty()) {
    fail(TENON_UNAVAILABLE, "there is no device: put a plugin in ", own_plugins_.string(),
         ", or name its folder in TENON_PLUGIN_PATH");
  }
  fail(TENON_UNAVAILABLE, "there is no device \"", name, "\"; the devices are ", ids);
}

}  // namespace tenon::core
