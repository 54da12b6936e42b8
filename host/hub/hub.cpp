#include "hub/hub.hpp"

#include <thread>

#include "console.hpp"
#include "environment.hpp"
#include "hub/cache.hpp"
#include "hub/hash.hpp"

namespace tenon::host {
namespace {

namespace fs = std::filesystem;

/// A cached file is not what its blob's name says.
struct DamagedFile : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Repository {
 public:
  Repository(const std::string& model, Parts parts)
      : name_(model), parts_(parts), cache_(name_.repository) {}

  fs::path locate() const {
    if (switched_on("HF_HUB_OFFLINE")) {
      return cached_or(name_.text + " is not in the cache, and HF_HUB_OFFLINE is set");
    }
    try {
      return fetched();
    } catch (const NetworkError& error) {
      const bool resumes = error.kind == NetworkError::Kind::Broken && cache_.has_partial_file();
      fs::path path = cached_or("cannot get " + name_.text + " from " + hub_endpoint() + ": " +
                                error.what() + (resumes ? "; run again to resume it" : ""));
      notice("using the cached " + name_.text + ": " + error.what());
      return path;
    }
  }

 private:
  /// Calls `provide` with the place in the snapshot and the name of each file that the model needs.
  /// It returns the model's path.
  template <class Provide>
  fs::path each_file(const Listing& listing, Provide provide) const {
    const fs::path snapshot = cache_.snapshot(listing.commit);
    const Selection chosen = select_files(name_, listing.files, parts_);
    for (const std::string& file : chosen.files) {
      provide(snapshot / checked_path(file, "file name"), file);
    }
    if (!chosen.index.empty()) {
      for (const std::string& file : indexed_shards(snapshot, chosen.index)) {
        provide(snapshot / file, file);
      }
    }
    return chosen.model.empty() ? snapshot : snapshot / chosen.model;
  }

  fs::path fetched() const {
    const HubClient client(name_);
    const Listing listing = client.list([&] {
      try {
        return cached().empty();
      } catch (const DamagedFile&) {
        return true;
      }
    });
    fs::path path = each_file(listing, [&](const fs::path& link, const std::string& file) {
      fetch_file(client, listing.commit, link, file);
    });
    cache_.set_revision(name_.revision, listing.commit);
    return path;
  }

  void fetch_file(const HubClient& client, const std::string& commit, const fs::path& link,
                  const std::string& name) const {
    constexpr int kAttempts = 3;
    const std::string etag = HubCache::etag_of(link);
    if (is_hash(etag) && cache_.is_sound(link, {name, "", etag, {}})) {
      return;
    }
    for (int attempt = 1;; ++attempt) {
      // The hub is asked each time, since a wrong answer may have been the first.
      const RemoteFile file = client.describe(commit, name);
      // A copy in place of a link, or a mirror's own ETag, leaves only the hub to say what is
      // right.
      if (!is_hash(etag) && (etag.empty() || etag == file.etag) && cache_.is_sound(link, file)) {
        return;
      }
      if (attempt == 1 && fs::exists(link)) {
        notice("the cached " + name + " is not what the hub has, and is fetched again");
      }
      if (cache_.store(link, file, client)) {
        return;
      }
      const std::string cause = "what came for " + name + " does not have its length and hash";
      if (attempt == kAttempts) {
        throw NetworkError(NetworkError::Kind::Final,
                           cause + ": a proxy or a mirror may be at fault");
      }
      notice(cause + "; trying again");
      std::this_thread::sleep_for(std::chrono::seconds(attempt - 1));
    }
  }

  /// Empty unless the cache has all of the model. It throws DamagedFile.
  fs::path cached() const {
    const auto require_sound = [&](const fs::path& link, const std::string& name) {
      if (!fs::exists(link)) {
        throw std::runtime_error(name + " is missing");
      }
      if (!cache_.is_sound(link, {name, "", HubCache::etag_of(link), {}})) {
        throw DamagedFile("the cached " + name + " is damaged: it does not have its hash");
      }
    };
    try {
      return each_file(cache_.list(name_.revision), require_sound);
    } catch (const DamagedFile&) {
      throw;
    } catch (const AmbiguousName&) {
      throw;
    } catch (const std::runtime_error&) {
      return {};
    }
  }

  fs::path cached_or(const std::string& failure) const {
    try {
      if (fs::path path = cached(); !path.empty()) {
        return path;
      }
    } catch (const DamagedFile& damage) {
      throw std::runtime_error(failure + "; " + damage.what() +
                               ", and only the hub can replace it");
    }
    throw std::runtime_error(failure);
  }

  HubName name_;
  Parts parts_;
  HubCache cache_;
};

}  // namespace

std::string locate_model(const std::string& model, Parts parts) {
  return model.starts_with("hf:") ? Repository(model, parts).locate().string() : model;
}

}  // namespace tenon::host
