#include "loader/runtime.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/names.hpp"

namespace tenon::core {

namespace fs = std::filesystem;

Runtime::Runtime(const TenonRuntimeOptions& options)
    : settings_(Settings::load({options.settings, options.setting_count})),
      log_(options.log, options.log_user, settings_.log_level),
      fusion_log_(settings_.fusion, log_),
      trace_(settings_.trace_file),
      own_plugins_(own_folder() / "tenon" / "plugins") {
  for (const fs::path& place : settings_.plugin_path) {
    search(place, true);
  }
  search(own_plugins_, false);

  std::ranges::stable_sort(offers_, {}, [](const Offer& offer) {
    return std::pair(offer.plugin->devices()[offer.index].device_class, offer.plugin->api().rank);
  });
  for (Offer& offer : offers_) {
    offer.entry = {sizeof offer.entry,
                   0,
                   offer.id.c_str(),
                   offer.plugin->api().name,
                   offer.plugin->path().c_str(),
                   &offer.plugin->devices()[offer.index]};
  }
  find_hardware();
  for (Rejection& rejection : rejections_) {
    rejection.entry = {sizeof rejection.entry, 0, rejection.path.c_str(), rejection.reason.c_str()};
    log_.write(TENON_LOG_INFO, text(rejection.path, " is not used: ", rejection.reason));
  }
}

void Runtime::find_hardware() {
  for (Offer& offer : offers_) {
    const auto same = [&](const Offer& other) {
      return same_hardware(*offer.entry.info, *other.entry.info);
    };
    // A plugin lists no GPU twice, whatever its driver says of their identities.
    const auto taken = [&](const Offer& other) {
      return std::any_of(offers_.data(), &offer, [&](const Offer& earlier) {
        return earlier.plugin == offer.plugin && earlier.ledger == other.ledger &&
               offer.entry.info->device_class < TENON_CLASS_CPU;
      });
    };
    const Offer* first = std::find_if(
        offers_.data(), &offer, [&](const Offer& other) { return same(other) && !taken(other); });
    offer.entry.hardware =
        first != &offer ? first->entry.hardware : static_cast<uint32_t>(ledgers_.size());
    offer.ledger = first != &offer ? first->ledger
                                   : &ledgers_.emplace_back(offer.entry.info->memory_bytes,
                                                            settings_.memory_limit);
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
    rejections_.push_back(
        {place, "", text("it cannot be searched for plugins: ", error.message())});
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
    for (const auto& earlier : plugins_) {
      require(earlier->name() != name, "a plugin named ", name, " was found first, at ",
              earlier->path());
    }
    trace_.span("start a plugin", name, [&] { plugin->start(); });
    for (uint32_t index = 0; index < plugin->devices().size(); ++index) {
      offers_.push_back({plugin.get(), index, text(name, ":", index)});
    }
    plugins_.push_back(std::move(plugin));
  } catch (const std::runtime_error& error) {
    rejections_.push_back({file, name, error.what()});
  }
}

const Offer& Runtime::choose(std::string_view name) const {
  const std::string wanted = lower_case(name);
  std::string ids;
  for (const Offer& offer : offers_) {
    if (wanted == "auto" || wanted == offer.id || wanted == offer.plugin->name()) {
      return offer;
    }
    ids += text(ids.empty() ? "" : ", ", offer.id);
  }
  const std::string plugin = wanted.substr(0, wanted.find(':'));
  const bool loaded =
      std::ranges::any_of(plugins_, [&](const auto& each) { return each->name() == plugin; });
  for (const Rejection& rejection : rejections_) {
    if (!loaded && (rejection.plugin == plugin || wanted == "auto")) {
      fail(TENON_UNAVAILABLE, "there is no device \"", name, "\": ", rejection.path,
           " is not used: ", rejection.reason);
    }
  }
  if (offers_.empty()) {
    fail(TENON_UNAVAILABLE, "there is no device: put a plugin in ", own_plugins_.string(),
         ", or name its folder in TENON_PLUGIN_PATH");
  }
  fail(TENON_UNAVAILABLE, "there is no device \"", name, "\"; the devices are ", ids);
}

}  // namespace tenon::core
