// A plugin that wraps a correct one at the raw ABI, and breaks one rule.
//
// The setting "wraps" is the correct plugin's path, and "fault" names the rule to break. Both are
// read once, so a process has one fault. A fault only has to work in the cases that are meant to
// catch it: most take the operands to be plain f32 of constant size, on one thread.
#pragma once

#include <map>
#include <string_view>

#include "tenon/plugin.h"

namespace tenon::faulty {

/// Replaces entries in a copy of the correct table.
using Fault = void (*)(TenonPlugin& table);
using Faults = std::map<std::string_view, Fault>;

Faults candidate_faults();
Faults combination_faults();
Faults counting_faults();
Faults device_faults();
Faults program_faults();
Faults extension_faults();
Faults operand_faults();
Faults queue_faults();
Faults result_faults();

/// The wrapped plugin's own table.
const TenonPlugin& correct();

/// Gives `cause` to the host, and returns `status`.
TenonStatus fail(TenonStatus status, const char* cause);

}  // namespace tenon::faulty
