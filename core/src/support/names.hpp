// Names as people type them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tenon::core {

std::string lower_case(std::string_view name);
/// The known name that is the fewest edits away.
std::string_view nearest(std::string_view name, const std::vector<std::string_view>& known);

}  // namespace tenon::core
