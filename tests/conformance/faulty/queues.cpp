// Queues that put work off, and are then careless about it.
#include <functional>
#include <utility>
#include <vector>

#include "fault.hpp"

namespace tenon::faulty {
namespace {

std::map<TenonQueue*, std::vector<std::function<void()>>> pending;

void run_pending(TenonQueue* queue) {
  for (const auto& work : std::exchange(pending[queue], {})) {
    work();
  }
}

template <auto Entry, class Result, class... Arguments>
Result after_pending(TenonQueue* queue, Arguments... arguments) {
  run_pending(queue);
  return (correct().*Entry)(queue, arguments...);
}

template <auto Entry, class Handle>
void release_after_pending(Handle* handle) {
  for (const auto& [queue, work] : pending) {
    run_pending(queue);
  }
  (correct().*Entry)(handle);
}

/// Makes every entry run pending work before anything could tell that it was put off.
void keep_order(TenonPlugin& table) {
  table.queue_release = after_pending<&TenonPlugin::queue_release>;
  table.queue_finish = after_pending<&TenonPlugin::queue_finish>;
  table.write = after_pending<&TenonPlugin::write>;
  table.read = after_pending<&TenonPlugin::read>;
  table.copy = after_pending<&TenonPlugin::copy>;
  table.fill = after_pending<&TenonPlugin::fill>;
  table.event_record = after_pending<&TenonPlugin::event_record>;
  table.launch = after_pending<&TenonPlugin::launch>;
  table.buffer_release = release_after_pending<&TenonPlugin::buffer_release>;
  table.binding_release = release_after_pending<&TenonPlugin::binding_release>;
}

void defer_launches(TenonPlugin& table) {
  keep_order(table);
  table.launch = [](TenonQueue* queue, TenonBinding* binding, const int64_t* symbols,
                    uint32_t count) -> TenonStatus {
    pending[queue].emplace_back([=, kept = std::vector<int64_t>(symbols, symbols + count)] {
      correct().launch(queue, binding, kept.data(), count);
    });
    return TENON_OK;
  };
}

void signals_events_early(TenonPlugin& table) {
  defer_launches(table);
  table.event_record = correct().event_record;
}

void finishes_early(TenonPlugin& table) {
  defer_launches(table);
  table.queue_finish = correct().queue_finish;
}

void reads_a_source_late(TenonPlugin& table) {
  keep_order(table);
  table.write = [](TenonQueue* queue, TenonRegion target, const void* source,
                   uint64_t bytes) -> TenonStatus {
    pending[queue].emplace_back([=] { correct().write(queue, target, source, bytes); });
    return TENON_OK;
  };
}

}  // namespace

Faults queue_faults() {
  return {{"signals_events_early", signals_events_early},
          {"finishes_early", finishes_early},
          {"reads_a_source_late", reads_a_source_late}};
}

}  // namespace tenon::faulty
