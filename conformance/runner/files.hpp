// The runner's standard streams, and the files of its reports.
#pragma once

#include <string>
#include <utility>
#include <vector>

#include "harness/session.hpp"

namespace tenon::conformance {

/// A pipe, a device or a name such as /dev/stdout cannot be replaced.
bool is_stream(const std::filesystem::path& path);

/// Makes a write to a closed pipe, or past the limit on a file's size, an error and not a signal.
/// A closed standard descriptor stays unusable, but no file that is opened can take its number.
void prepare_streams();

/// Throws if a report would replace the plugin, a file that a setting names, or another output.
/// Here and below, an empty path is a report that is not wanted.
void require_free_names(const std::vector<std::string>& paths, const Target& target);

/// Takes each path with its content. Earlier files stay as they are until all new ones are whole.
void save(const std::vector<std::pair<std::string, std::string>>& reports);

}  // namespace tenon::conformance
