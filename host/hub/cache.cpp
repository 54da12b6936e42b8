#include "hub/cache.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>

#include "console.hpp"
#include "descriptor.hpp"
#include "environment.hpp"
#include "hub/hash.hpp"
#include "output_files.hpp"

namespace tenon::host {
namespace {

namespace fs = std::filesystem;

std::string first_word(const fs::path& file) {
  std::string word;
  std::ifstream(file) >> word;
  return word;
}

void make_folder(const fs::path& folder) {
  if (std::error_code error; !fs::create_directories(folder, error) && error) {
    throw std::runtime_error("cannot make the folder " + folder.string() + ": " + error.message() +
                             "; HF_HUB_CACHE can name another cache");
  }
}

/// False if it cannot be written. A cache that is read-only still serves what it has.
bool try_to_write(const fs::path& path, const std::string& word) {
  try {
    make_folder(path.parent_path());
    OutputFiles output;
    output.write(output.add(path), {word});
    output.commit();
    return true;
  } catch (const std::runtime_error&) {
    return false;
  }
}

/// It changes whenever the file is written to.
std::string stamp_of(const fs::path& path) {
  return std::to_string(fs::file_size(path)) + ":" +
         std::to_string(fs::last_write_time(path).time_since_epoch().count());
}

/// Waits for the lock. False if there is none to be had, as on some network disks.
bool acquire(const Descriptor& lock, const std::string& name) {
  if (lock && flock(lock.number(), LOCK_EX | LOCK_NB) == 0) {
    return true;
  }
  if (!lock || errno != EWOULDBLOCK) {
    return false;
  }
  notice("waiting for another program that is downloading " + name);
  return TEMP_FAILURE_RETRY(flock(lock.number(), LOCK_EX)) == 0;
}

/// Where a blob is downloaded to. Under the blob's lock, it has a name by which a later run resumes
/// it. Without the lock it is this process's own, and goes when it is given up.
struct PartialBlob {
  PartialBlob(const fs::path& blob, bool is_locked)
      : path(blob.string() + (is_locked ? "" : "." + std::to_string(std::random_device()())) +
             ".incomplete"),
        locked(is_locked) {}
  PartialBlob(const PartialBlob&) = delete;
  PartialBlob& operator=(const PartialBlob&) = delete;
  ~PartialBlob() {
    if (std::error_code absent; !locked || fs::is_empty(path, absent)) {
      unlink(path.c_str());
    }
  }

  fs::path path;
  bool locked;
};

}  // namespace

HubCache::HubCache(const std::string& repository) {
  const size_t slash = repository.find('/');
  const std::string name =
      "models--" + repository.substr(0, slash) + "--" + repository.substr(slash + 1);
  folder_ = hub_cache_folder() / name;
  locks_ = hub_cache_folder() / ".locks" / name;
  checked_ = {folder_ / "tenon" / "checked", user_caches() / "tenon" / "checked"};
}

fs::path HubCache::snapshot(const std::string& commit) const {
  return folder_ / "snapshots" / commit;
}

Listing HubCache::list(const std::string& revision) const {
  const std::string known = first_word(folder_ / "refs" / revision);
  Listing listing{known.empty() ? revision : checked_name(known, "commit"), {}};
  const fs::path folder = snapshot(listing.commit);
  for (std::error_code absent;
       const fs::directory_entry& entry : fs::recursive_directory_iterator(folder, absent)) {
    if (entry.is_regular_file(absent)) {
      listing.files.insert(entry.path().lexically_relative(folder));
    }
  }
  return listing;
}

void HubCache::set_revision(const std::string& revision, const std::string& commit) const {
  const fs::path path = folder_ / "refs" / revision;
  if (revision != commit && first_word(path) != commit && !try_to_write(path, commit)) {
    notice("cannot write " + path.string() + ", so this revision will not be found offline");
  }
}

bool HubCache::has_partial_file() const {
  std::error_code absent;
  return std::any_of(fs::directory_iterator(folder_ / "blobs", absent), {},
                     [](const fs::path& each) { return each.extension() == ".incomplete"; });
}

std::string HubCache::etag_of(const fs::path& link) {
  std::error_code no_link;
  const fs::path blob = fs::read_symlink(link, no_link);
  return blob.parent_path().filename() == "blobs" ? blob.filename() : "";
}

bool HubCache::is_sound(const fs::path& path, const RemoteFile& file) const {
  if (!fs::is_regular_file(path) || (file.size && fs::file_size(path) != *file.size)) {
    return false;
  }
  if (!is_hash(file.etag)) {
    return true;
  }
  const std::string stamp = stamp_of(path);
  const auto knows = [&](const fs::path& folder) {
    return first_word(folder / file.etag) == stamp;
  };
  if (std::ranges::any_of(checked_, knows)) {
    return true;
  }
  if (!has_hash(path, file.etag, file.name)) {
    return false;
  }
  if (!try_to_write(checked_[0] / file.etag, stamp)) {
    try_to_write(checked_[1] / file.etag, stamp);
  }
  return true;
}

/// Model cards advise to edit config.json, and some people do it in the cache.
void HubCache::keep_if_edited(const fs::path& link, const RemoteFile& file) const {
  if (!fs::exists(link) ||
      !(file.name.ends_with(".jinja") ||
        (file.name.ends_with(".json") && nlohmann::json::accept(std::ifstream(link))))) {
    return;
  }
  const fs::path copy = folder_ / "tenon" / "edited" / file.name;
  make_folder(copy.parent_path());
  fs::remove(copy);
  fs::copy_file(link, copy);
  notice("the cached " + file.name + " is kept as " + copy.string() +
         ": to run a model with changes, copy its folder");
}

bool HubCache::store(const fs::path& link, const RemoteFile& file, const HubClient& client) const {
  const fs::path blob = folder_ / "blobs" / file.etag;
  for (const fs::path& folder : {blob.parent_path(), link.parent_path()}) {
    make_folder(folder);
  }
  std::error_code error;
  fs::create_directories(locks_, error);
  const Descriptor lock(locks_ / (file.etag + ".lock"), O_RDWR | O_CREAT);
  const PartialBlob partial(blob, acquire(lock, file.name));

  // Another program may have done the work meanwhile.
  const bool present = is_sound(blob, file);
  if (present && etag_of(link) == file.etag && fs::exists(link)) {
    return true;
  }
  if (!present && !client.download(file, partial.path)) {
    return false;
  }
  if (!present && !is_sound(partial.path, file)) {
    fs::remove(partial.path);
    return false;
  }
  keep_if_edited(link, file);
  if (!present) {
    fs::rename(partial.path, blob);
  }
  fs::remove(link);
  fs::create_symlink(blob.lexically_relative(link.parent_path()), link, error);
  if (error && !fs::exists(link)) {
    fs::rename(blob, link);  // as huggingface_hub does on a disk without links
  }
  return true;
}

}  // namespace tenon::host
