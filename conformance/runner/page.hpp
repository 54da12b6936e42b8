// The report as one HTML page, which has no script and loads nothing.
#pragma once

#include <filesystem>
#include <string>

namespace tenon::conformance {

/// It is made from the JSON report alone, so the two cannot differ.
std::string page_of(const std::string& json);

/// Whether this file holds what `page_of` gave.
bool is_a_page(const std::filesystem::path& path);

}  // namespace tenon::conformance
