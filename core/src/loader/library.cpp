#include "loader/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <boost/dll/runtime_symbol_info.hpp>
#include <boost/dll/shared_library.hpp>
#include <cstring>
#include <fstream>

#include "support/error.hpp"

namespace tenon::core {
namespace {

namespace fs = std::filesystem;

/// The system's loader maps a file that was cut short without looking, and dies of SIGBUS.
void require_whole(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  require(file.is_open(), "the file cannot be read");
  const uintmax_t size = fs::file_size(path);
  require(size > 0, "the file is empty");
  ElfW(Ehdr) header{};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  require(std::memcmp(header.e_ident, ELFMAG, SELFMAG) == 0, "the file is no shared library");
  require(!file || header.e_ident[EI_CLASS] == ELFCLASS64, "the library is not built for 64 bits");
  bool whole = static_cast<bool>(file.seekg(static_cast<std::streamoff>(header.e_phoff)));
  for (int i = 0; i < header.e_phnum && whole; ++i) {
    ElfW(Phdr) segment{};
    whole = file.read(reinterpret_cast<char*>(&segment), sizeof segment) &&
            segment.p_offset <= size && segment.p_filesz <= size - segment.p_offset;
  }
  require(whole, "the file is cut short at ", size, " bytes: copy it again");
}

}  // namespace

Library Library::open(const fs::path& path) {
  require_whole(path);
  auto library = std::make_shared<boost::dll::shared_library>();
  std::error_code error;
  library->load(path, error, boost::dll::load_mode::rtld_now | boost::dll::load_mode::rtld_local);
  if (error) {
    const char* cause = dlerror();
    fail(TENON_UNAVAILABLE, "it does not load: ", cause != nullptr ? cause : error.message());
  }
  require(library->has("tenon_plugin"), "it is no Tenon plugin: it does not export tenon_plugin");
  return {library, &library->get<decltype(tenon_plugin)>("tenon_plugin")};
}

fs::path own_folder() {
  return fs::weakly_canonical(fs::absolute(boost::dll::this_line_location())).parent_path();
}

}  // namespace tenon::core
