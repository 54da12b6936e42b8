// The hub's ETags: the SHA-256 of a file in Git LFS, and git's SHA-1 of any other.
#pragma once

#include <filesystem>
#include <string>

namespace tenon::host {

/// A mirror may make up ETags of its own, which say nothing about the content.
bool is_hash(const std::string& etag);
/// Reads the whole file. `etag` is a hash, and `label` names the file in the progress bar.
bool has_hash(const std::filesystem::path& file, const std::string& etag, const std::string& label);

}  // namespace tenon::host
