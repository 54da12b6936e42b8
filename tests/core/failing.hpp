// What a test shares with failing_plugin.cpp, which wraps the CPU plugin and fails on cue.
#pragma once

#include <cstdint>

#include "tenon/plugin.h"

namespace tenon::test {

constexpr const char* kPlantedCause = "a planted failure";

struct Cue {
  const char* entry = "";  // a member of TenonPlugin, or of an extension
  int64_t call = 0;        // which of its calls fails, from 1
  /// With TENON_DEVICE_FAILED, every later call of any entry fails too.
  TenonStatus status = TENON_OK;

  // The plugin keeps these.
  int64_t calls = 0;
  bool failed = false;
  int64_t live_objects = 0;
};

}  // namespace tenon::test

TENON_EXPORT tenon::test::Cue* tenon_failing_cue();
