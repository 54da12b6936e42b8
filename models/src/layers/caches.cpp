#include "layers/caches.hpp"

#include <algorithm>

#include "error.hpp"

namespace tenon::models {
namespace {

/// The fast kernels of attention take pages of whole tiles.
constexpr int64_t kRingMultiple = 256;

uint64_t bytes_of_row(const Value& cache) {
  const TenonType type = cache.type();
  uint64_t bytes = type == TENON_TYPE_F32 ? 4 : type == TENON_TYPE_F8_E4M3 ? 1 : 2;
  for (const Dims shape = cache.shape(); const Dim size : std::span(shape).subspan(2)) {
    bytes *= size.factor;
  }
  return bytes;
}

}  // namespace

int64_t CacheLayout::window() const {
  return rings.empty() ? 0 : std::ranges::max(rings, {}, &Ring::window).window;
}

uint64_t CacheLayout::step_bytes(int64_t position) const {
  uint64_t bytes = recurrent_bytes;
  for (const Reader& each : readers) {
    bytes += (each.window > 0 ? std::min(each.window, position) : position) * each.row_bytes;
  }
  return bytes;
}

int64_t CacheLayout::earliest_position(int64_t length) const {
  int64_t earliest = 0;
  for (const Ring& ring : rings) {
    if (length > ring.rows) {
      earliest = std::max(earliest, length - ring.rows + ring.window - 1);
    }
  }
  return earliest;
}

Caches::Caches(Graph graph, Inputs& inputs, CacheSettings settings)
    : graph_(std::move(graph)), inputs_(inputs), settings_(std::move(settings)) {}

int64_t Caches::capacity() const {
  return paged() ? pages_for(settings_.length) * kPageTokens : settings_.length;
}

/// The first token of a chunk must still see its window when the last has been stored.
int64_t Caches::rows_for(int64_t window) const {
  const int64_t least = window + settings_.chunk - 1;
  const int64_t ring = (least + kRingMultiple - 1) / kRingMultiple * kRingMultiple;
  return window > 0 ? std::min(ring, settings_.length) : settings_.length;
}

Value Caches::paged_places(bool slides) {
  Value& known = places_[slides ? 1 : 0];
  if (!known) {
    const auto fill = [slides](const SequenceRun& run, std::span<int32_t> values) {
      const std::span<const int32_t> pages = slides ? run.window_pages : run.pages;
      for (int64_t position = run.position(); int32_t& value : values) {
        value = static_cast<int32_t>(pages[position / kPageTokens] * kPageTokens +
                                     position % kPageTokens);
        ++position;
      }
    };
    known = inputs_.add(slides ? "window places" : "places",
                        {.extent = RunInput::Extent::EachToken, .fill = fill, .padding = -1});
  }
  return known;
}

/// The entries past a sequence's length have no effect, so they keep whatever they held.
Value Caches::page_table(bool slides) {
  Value& known = pages_[slides ? 1 : 0];
  if (!known) {
    const auto fill = [slides](const SequenceRun& run, std::span<int32_t> values) {
      std::ranges::copy(slides ? run.window_pages : run.pages, values.begin());
    };
    const int64_t count = pages_for(settings_.length);
    known = reshape(
        inputs_.add(slides ? "window pages" : "pages", {RunInput::Extent::Once, fill, count}),
        {-1, count});
  }
  return known;
}

/// The rows of the run's tokens, in a cache that has so many for each sequence.
Value Caches::places(int64_t rows) {
  if (paged()) {
    return paged_places(rows < settings_.length);
  }
  if (settings_.sequences == 1 && rows >= settings_.length) {
    return inputs_.positions;
  }
  Value& known = places_[rows];
  if (!known) {
    const auto fill = [rows](const SequenceRun& run, std::span<int32_t> values) {
      for (int64_t i = 0; i < std::ssize(values); ++i) {
        values[i] = static_cast<int32_t>(run.sequence * rows + (run.position() + i) % rows);
      }
    };
    known = inputs_.add(text("places.", rows), {RunInput::Extent::EachToken, fill});
  }
  return known;
}

Value Caches::sequence_numbers() {
  if (!sequence_numbers_) {
    const auto fill = [](const SequenceRun& run, std::span<int32_t> values) {
      count_from(run.sequence, values);
    };
    sequence_numbers_ = inputs_.add("sequences", {RunInput::Extent::Once, fill});
  }
  return sequence_numbers_;
}

/// Without shared pages, a sequence has one page. A ring is that page, listed as often as the
/// context needs.
Value Caches::pages(int64_t rows) {
  if (paged()) {
    return page_table(rows < settings_.length);
  }
  if (rows >= settings_.length) {
    return settings_.sequences > 1 ? reshape(sequence_numbers(), {-1, 1}) : Value();
  }
  Value& known = pages_[rows];
  if (!known) {
    const auto fill = [](const SequenceRun& run, std::span<int32_t> values) {
      std::ranges::fill(values, static_cast<int32_t>(run.sequence));
    };
    const int64_t count = (settings_.length + rows - 1) / rows;
    known = inputs_.add(text("pages.", rows), {RunInput::Extent::Once, fill, count});
  }
  return known;
}

Value Caches::add_rows(const std::string& name, TenonType type, const Value& fresh, int64_t rows) {
  const bool slides = rows < settings_.length;
  Dims by_page{settings_.sequences, rows};
  if (paged()) {
    by_page = {slides ? settings_.window_pages : settings_.pages, kPageTokens};
  }
  Shape shape{by_page[0].factor * by_page[1].factor};
  for (const Dims sizes = fresh.shape(); const Dim size : std::span(sizes).subspan(1)) {
    shape.push_back(size.factor);
    by_page.push_back(size);
  }
  Value cache = reshape(scatter(graph_.state(name, type, shape), places(rows), fresh), by_page);
  if (paged()) {
    layout_.paged_states.push_back({name, bytes_of_row(cache) * kPageTokens, slides});
  }
  return cache;
}

Caches::KeysAndValues& Caches::store(int64_t layer, const Value& keys, const Value& values,
                                     int64_t window) {
  const int64_t rows = rows_for(window);
  if (rows < settings_.length &&
      std::ranges::count(layout_.rings, window, &CacheLayout::Ring::window) == 0) {
    layout_.rings.push_back({window, rows});
  }
  KeysAndValues& cache = stored_[layer];
  cache.rows = rows;
  cache.keys = add_rows(text("keys.", layer), settings_.types[layer], keys, rows);
  cache.row_bytes = bytes_of_row(cache.keys);
  if (values) {
    cache.values = add_rows(text("values.", layer), settings_.types[layer], values, rows);
    cache.row_bytes += bytes_of_row(cache.values);
  }
  return cache;
}

Value Caches::attend(const Value& queries, const KeysAndValues& cache, AttentionOptions options) {
  layout_.readers.push_back({options.window, cache.row_bytes});
  options.causal = true;
  options.lengths = inputs_.length;
  options.pages = pages(cache.rows);
  options.starts = inputs_.starts;
  const Value mixed = attention(inputs_.by_sequence(queries), cache.keys, cache.values, options);
  return reshape(mixed, {-1, queries.shape()[1].factor * cache.values.shape()[3].factor});
}

Value Caches::store_and_read(const std::string& name, const Value& fresh, int64_t rows) {
  layout_.readers.push_back({0, fresh.shape().back().factor * sizeof(float)});
  const Value all = add_rows(name, TENON_TYPE_F32, fresh, rows);
  layout_.takes_ragged_runs = false;
  if (paged()) {
    const Value own = reshape(gather(all, pages(rows)), {-1, capacity(), all.shape().back()});
    return rows == capacity() ? own : gather(own, iota(graph_, rows), 1);
  }
  return settings_.sequences > 1 ? gather(all, sequence_numbers()) : all;
}

Value Caches::recurrent(const std::string& name, Shape each) {
  uint64_t bytes = sizeof(float);
  for (const int64_t size : each) {
    bytes *= size;
  }
  layout_.recurrent_bytes += bytes;
  layout_.takes_ragged_runs = false;
  each.insert(each.begin(), settings_.slots);
  return graph_.state(name, TENON_TYPE_F32, each);
}

StateSlots Caches::slots() {
  if (!slots_.sources) {
    const auto add = [&](const char* name, int32_t SequenceRun::* slot) {
      const auto fill = [slot](const SequenceRun& run, std::span<int32_t> values) {
        values[0] = run.*slot;
      };
      return inputs_.add(name, {.extent = RunInput::Extent::Once, .fill = fill, .padding = -1});
    };
    slots_.sources = add("sources", &SequenceRun::source);
    slots_.targets = add("targets", &SequenceRun::target);
  }
  return slots_;
}

}  // namespace tenon::models
