#include "compile/library.hpp"

#include <dlfcn.h>
#include <link.h>
#include <sys/stat.h>

#include <array>

#include "tenon/sdk/error.hpp"

namespace tenon::vulkan {
namespace {

using sdk::text;

const char* path_of(void* handle) {
  const link_map* map = nullptr;
  return dlinfo(handle, RTLD_DI_LINKMAP, static_cast<void*>(&map)) == 0 ? map->l_name : "";
}

}  // namespace

Library::Library(std::string_view names, std::string_view cure) {
  constexpr std::array kFolders{"", "$ORIGIN/../", "$ORIGIN/../../", "$ORIGIN/../fallback/"};
  std::string first_error;
  for (const char* folder : kFolders) {
    for (size_t start = 0; start < names.size();) {
      const size_t end = std::min(names.find(' ', start), names.size());
      handle_ = dlopen(text(folder, names.substr(start, end - start)).c_str(), RTLD_NOW);
      if (handle_ != nullptr) {
        return;
      }
      const char* error = dlerror();  // NOLINT(concurrency-mt-unsafe): glibc's is per thread
      if (first_error.empty() && error != nullptr) {
        first_error = error;
      }
      start = end + 1;
    }
  }
  sdk::fail(TENON_UNAVAILABLE, first_error, ": ", cure);
}

void* Library::symbol(const char* name) const {
  void* found = dlsym(handle_, name);
  if (found == nullptr) {
    sdk::fail(TENON_UNAVAILABLE, path_of(handle_), " lacks ", name, ": update it");
  }
  return found;
}

std::string Library::identity() const {
  struct stat file{};
  stat(path_of(handle_), &file);
  return text(file.st_size, " ", file.st_mtime);
}

}  // namespace tenon::vulkan
