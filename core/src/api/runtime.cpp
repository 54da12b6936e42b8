// The C API: runtimes and contexts.
#include "api/handles.hpp"
#include "support/names.hpp"
#include "tenon/sdk/sized.hpp"

using namespace tenon;
using namespace tenon::core;

namespace {

const Offer& choose(const TenonRuntime* handle, const char* name) {
  const Runtime& runtime = *given(handle, "runtime").runtime;
  return runtime.choose(name != nullptr ? name : runtime.settings().device);
}

}  // namespace

const char* tenon_version() { return TENON_VERSION; }
const char* tenon_last_error() { return last_error(); }
void tenon_set_last_error(const char* message) { set_last_error(message); }

const char* tenon_type_name(TenonType type) {
  return type == TENON_TYPE_NONE || type > TENON_TYPE_E8M0 ? nullptr : sdk::type_name(type).data();
}

TenonType tenon_type_named(const char* name) {
  TenonType type = TENON_TYPE_NONE;
  api_call([&] { type = sdk::type_named(lower_case(given_text(name, "name"))).value_or(type); });
  return type;
}

TenonStatus tenon_runtime_create(const TenonRuntimeOptions* options, TenonRuntime** runtime) {
  return api_call([&] {
    TenonRuntime*& result = given(runtime, "runtime");
    const TenonRuntimeOptions chosen =
        options != nullptr ? sdk::read_sized(options) : TenonRuntimeOptions{};
    given(chosen.settings, chosen.setting_count, "settings");
    result = new TenonRuntime{std::make_shared<Runtime>(chosen)};
  });
}

void tenon_runtime_release(TenonRuntime* runtime) { delete runtime; }

const TenonDeviceEntry* tenon_runtime_device(const TenonRuntime* runtime, uint32_t index) {
  const TenonDeviceEntry* entry = nullptr;
  api_call([&] {
    const std::vector<const Offer*> offers = given(runtime, "runtime").runtime->offers();
    entry = index < offers.size() ? &offers[index]->entry : nullptr;
  });
  return entry;
}

const TenonRejection* tenon_runtime_rejection(const TenonRuntime* runtime, uint32_t index) {
  const TenonRejection* entry = nullptr;
  api_call([&] {
    const std::vector<const TenonRejection*> all = given(runtime, "runtime").runtime->rejections();
    entry = index < all.size() ? all[index] : nullptr;
  });
  return entry;
}

TenonStatus tenon_runtime_find_device(const TenonRuntime* runtime, const char* name,
                                      const TenonDeviceEntry** device) {
  return api_call([&] { given(device, "device") = &choose(runtime, name).entry; });
}

TenonStatus tenon_context_create(TenonRuntime* runtime, const char* device,
                                 TenonContext** context) {
  return api_call([&] {
    TenonContext*& result = given(context, "context");
    const Offer& offer = choose(runtime, device);
    result = new TenonContext{std::make_shared<Context>(runtime->runtime, offer)};
  });
}

TenonStatus tenon_context_create_on_stream(TenonRuntime* runtime, const char* device, void* stream,
                                           TenonContext** context) {
  return api_call([&] {
    TenonContext*& result = given(context, "context");
    const Offer& offer = choose(runtime, device);
    result = new TenonContext{std::make_shared<Context>(runtime->runtime, offer, stream)};
  });
}

TenonStatus tenon_context_stream(const TenonContext* context, void** stream) {
  return api_call(
      [&] { given(stream, "stream") = given(context, "context").context->device().stream(); });
}

TenonStatus tenon_context_signal(TenonContext* context, void* stream) {
  return api_call([&] {
    given(context, "context").context->flush_streams();
    context->context->device().signal(stream);
  });
}

TenonStatus tenon_context_memory(const TenonContext* context, uint64_t* used, uint64_t* budget) {
  return api_call([&] {
    const Ledger& ledger = *given(context, "context").context->chosen().ledger;
    std::tie(given(used, "used"), given(budget, "budget")) =
        std::pair(ledger.used(), ledger.budget());
  });
}

TenonStatus tenon_context_free_memory(TenonContext* context, uint64_t* bytes) {
  return api_call(
      [&] { given(bytes, "bytes") = given(context, "context").context->device().free_bytes(); });
}

TenonStatus tenon_context_watch(TenonContext* context, TenonWatcher watcher, void* user) {
  return api_call([&] {
    given(context, "context").context->watcher = watcher;
    context->context->watcher_user = user;
  });
}

TenonStatus tenon_context_report(TenonContext* context, const char* stage, uint64_t done,
                                 uint64_t total) {
  return api_call(
      [&] { given(context, "context").context->report(&given(stage, "stage"), done, total); });
}

TenonStatus tenon_context_share(TenonContext* context, TenonContext** other) {
  return api_call([&] {
    TenonContext*& result = given(other, "other");
    result = new TenonContext(given(context, "context"));
  });
}

void tenon_context_release(TenonContext* context) { delete context; }

const TenonDeviceEntry* tenon_context_device(const TenonContext* context) {
  return context != nullptr ? &context->context->chosen().entry : nullptr;
}

TenonStatus tenon_context_finish(TenonContext* context) {
  return api_call([&] {
    given(context, "context").context->flush_streams();
    context->context->device().finish();
  });
}

TenonStatus tenon_context_start_timer(TenonContext* context) {
  return api_call([&] { given(context, "context").context->start_timer(); });
}

TenonStatus tenon_context_stop_timer(TenonContext* context, double* seconds) {
  return api_call(
      [&] { given(seconds, "seconds") = given(context, "context").context->stop_timer(); });
}
