// Plugins that misdescribe their device or their errors, or that die.
#include <unistd.h>

#include <csignal>

#include "fault.hpp"

namespace tenon::faulty {
namespace {

void claims_a_missing_feature(TenonPlugin& table) {
  table.device_info = [](TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = correct().device_info(instance, index, info);
    if (status == TENON_OK && info->size == sizeof *info) {
      info->features |= TENON_FEATURE_COOPERATIVE_MATRIX;
    }
    return status;
  };
}

void overruns_a_short_struct(TenonPlugin& table) {
  table.device_info = [](TenonInstance* instance, uint32_t index, TenonDeviceInfo* info) {
    const TenonStatus status = correct().device_info(instance, index, info);
    info->compute_units = 1;
    return status;
  };
}

void gives_no_cause(TenonPlugin& table) {
  table.instance_create = [](const TenonHost* host, auto... rest) {
    static TenonHost deaf = *host;
    deaf.set_error = [](void*, const char*) {};
    return correct().instance_create(&deaf, rest...);
  };
}

void gives_no_cause_for_a_write(TenonPlugin& table) {
  table.write = [](auto... arguments) {
    const TenonStatus status = correct().write(arguments...);
    return status == TENON_OK ? status : fail(status, "");
  };
}

void gives_no_cause_for_a_missing_device(TenonPlugin& table) {
  table.device_info = [](auto... arguments) {
    const TenonStatus status = correct().device_info(arguments...);
    return status == TENON_OK ? status : fail(status, "");
  };
}

void gives_an_awkward_cause(TenonPlugin& table) {
  table.launch = [](auto...) { return fail(TENON_INTERNAL, "<a b=\"c\"> & ]]> \x01\xff\xc3 end"); };
}

void crashes(TenonPlugin& table) {
  table.copy = [](auto...) -> TenonStatus {
    // A sanitizer's handler would turn the signal into an exit status.
    std::signal(SIGSEGV, SIG_DFL);
    return std::raise(SIGSEGV);
  };
}

void exits(TenonPlugin& table) {
  table.copy = [](auto...) -> TenonStatus { _exit(0); };
}

void hangs(TenonPlugin& table) {
  table.copy = [](auto...) -> TenonStatus {
    while (true) {
      pause();
    }
  };
}

}  // namespace

Faults device_faults() {
  return {{"claims_a_missing_feature", claims_a_missing_feature},
          {"overruns_a_short_struct", overruns_a_short_struct},
          {"gives_no_cause", gives_no_cause},
          {"gives_no_cause_for_a_write", gives_no_cause_for_a_write},
          {"gives_no_cause_for_a_missing_device", gives_no_cause_for_a_missing_device},
          {"gives_an_awkward_cause", gives_an_awkward_cause},
          {"crashes", crashes},
          {"exits", exits},
          {"hangs", hangs}};
}

}  // namespace tenon::faulty
