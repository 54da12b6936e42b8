// Environment variables, and the user's files that they name.
#pragma once

#include <filesystem>
#include <string>

namespace tenon::host {

/// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& otherwise = "");
/// Whether it is 1, ON, YES or TRUE, in either case.
bool switched_on(const char* name);
std::string lower_case(std::string text);

/// The runtime's tenon.toml, which need not exist.
std::filesystem::path settings_file();
/// XDG's folder of caches.
std::filesystem::path user_caches();

/// Without a slash at its end.
std::string hub_endpoint();
/// Both are where huggingface_hub has them.
std::filesystem::path hub_cache_folder();
std::filesystem::path hub_token_file();

}  // namespace tenon::host
