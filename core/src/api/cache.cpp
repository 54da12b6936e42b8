// The C API: the caches on disk.
#include "api/handles.hpp"
#include "tuning/store.hpp"

using namespace tenon;
using namespace tenon::core;

namespace {

namespace fs = std::filesystem;

/// Each folder of the chosen caches, with its kind.
std::vector<std::pair<TenonCaches, fs::path>> folders_of(const TenonRuntime* runtime,
                                                         TenonCaches chosen) {
  const Settings& settings = given(runtime, "runtime").runtime->settings();
  std::vector<std::pair<TenonCaches, fs::path>> folders;
  if (settings.cache_dir.empty()) {
    return folders;
  }
  if ((chosen & TENON_CACHE_TUNING) != 0) {
    folders.emplace_back(TENON_CACHE_TUNING, tuning_folder(settings));
  }
  std::error_code absent;
  for (const fs::directory_entry& plugin :
       fs::directory_iterator(settings.cache_dir / "kernels", absent)) {
    if ((chosen & TENON_CACHE_KERNELS) != 0) {
      folders.emplace_back(TENON_CACHE_KERNELS, plugin.path());
    }
  }
  return folders;
}

}  // namespace

TenonStatus tenon_cache_list(const TenonRuntime* runtime, TenonCaches caches, TenonCacheSink sink,
                             void* user) {
  return api_call([&] {
    require(sink != nullptr, "the argument sink is NULL");
    for (const auto& [kind, folder] : folders_of(runtime, caches)) {
      for (const auto& [path, bytes, key, content] : BinaryCache(folder).entries()) {
        const std::string description = key.empty() ? "damaged"
                                        : kind == TENON_CACHE_TUNING
                                            ? describe_tuning_entry(key, content)
                                            : folder.filename().string();
        const TenonCacheEntry entry{sizeof entry, kind, path.c_str(), description.c_str(), bytes};
        sink(user, &entry);
      }
    }
  });
}

TenonStatus tenon_cache_clear(const TenonRuntime* runtime, TenonCaches caches) {
  return api_call([&] {
    for (const auto& [kind, folder] : folders_of(runtime, caches)) {
      BinaryCache(folder).clear();
    }
  });
}

TenonStatus tenon_cache_export(const TenonRuntime* runtime, const char* folder, uint64_t* count) {
  return api_call([&] {
    uint64_t& copied = given(count, "count");
    const fs::path target = fs::absolute(given_text(folder, "folder"));
    std::error_code error;
    // What is shipped is read by other users, so it is not private as a cache is.
    fs::create_directories(target, error);
    const auto entries =
        BinaryCache(tuning_folder(given(runtime, "runtime").runtime->settings())).entries();
    copied = 0;
    for (const BinaryCache::Entry& entry : entries) {
      if (entry.key.empty()) {
        continue;
      }
      if (!BinaryCache(target).store(entry.key, entry.content)) {
        fail(TENON_BAD_FILE, "cannot write in ", target.string(),
             error ? ": " + error.message() : "");
      }
      fs::permissions(target / entry.path.filename(),
                      fs::perms::group_read | fs::perms::others_read, fs::perm_options::add, error);
      ++copied;
    }
    if (error) {
      fail(TENON_BAD_FILE, "cannot write in ", target.string(), ": ", error.message());
    }
  });
}
