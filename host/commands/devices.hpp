// What `tenon devices` shares with the server's list of devices.
#pragma once

#include "tenon/tenon.h"

namespace tenon::host {

/// "discrete", "integrated", "cpu" or "software".
const char* class_name(const TenonDeviceInfo& info);

}  // namespace tenon::host
