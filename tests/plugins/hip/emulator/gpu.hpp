// An AMD GPU, emulated on the host. Variables that start with TENON_TEST_HIP_ say which:
//
//   ARCHITECTURE   as gcnArchName gives it. The default is gfx942
//   COUNT          of GPUs, which are alike. The default is 1
//   VERSION        as hipRuntimeGetVersion gives it
//   OPTIONS        more for the host's compiler, such as -O1
//   PLANT          "OLD=>NEW" replaces that text in each kernel's source
//   KEEP           a folder that takes each module. Then nothing is compiled for the host, or run
#pragma once

#include <span>
#include <string>

#include "machine.hpp"

namespace tenon::emulator {

std::string variable(const std::string& name, const char* otherwise = "");
std::string architecture();
unsigned plane_width();

/// Runs one instruction for the lanes that a plane has. False if AMD does not define it for them.
bool execute(std::span<Registers* const> lanes);

/// Runs a grid to its end. False if the lanes of a plane went apart, or an instruction failed.
bool run_grid(Machine& machine, Coordinates cubes, const void* arguments);

/// Writes a file of a new name that starts with `prefix`, and returns its path.
std::string write_new_file(const std::string& prefix, std::string_view bytes);
std::string temporary_prefix();

}  // namespace tenon::emulator
