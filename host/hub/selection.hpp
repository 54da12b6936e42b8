// Which of a repository's files a model's name stands for.
#pragma once

#include <filesystem>
#include <set>
#include <vector>

#include "hub/hub.hpp"
#include "hub/name.hpp"

namespace tenon::host {

using FileNames = std::set<std::string>;

/// All names are relative to the repository.
struct Selection {
  std::string model;  // the file or the folder to open
  /// Weights come last, so that a snapshot which has them has the rest too.
  std::vector<std::string> files;
  std::string index{};  // one of them, if it names shards that are needed too
};

/// A name stands for several models.
struct AmbiguousName : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// Throws, with the choices, unless the name stands for exactly one model among `files`.
Selection select_files(const HubName& name, const FileNames& files, Parts parts);
/// The shards that a downloaded index names, as files beside it.
FileNames indexed_shards(const std::filesystem::path& snapshot, const std::string& index);

}  // namespace tenon::host
