// A lease holds all pages from the root on, and releases the last first. So a page is never idle
// for longer than its children, and the page that the pool takes is always a leaf.
#include "engine/prefix_cache.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

namespace tenon::models {
namespace {

/// Fewer tokens are sooner computed again than copied, with a copy for each layer.
constexpr int64_t kLeastCopiedTokens = 8;

}  // namespace

PrefixCache::PrefixCache(const Sizes& sizes, CopyPage copy)
    : window_(sizes.window),
      copy_(std::move(copy)),
      pages_(sizes.pages),
      window_pages_(sizes.window_pages),
      slots_(sizes.slots),
      tree_(sizes.pages),
      window_owners_(sizes.window_pages, kNoPlace),
      slot_owners_(sizes.slots, kNoPlace) {}

/// The first that the token at this position sees, or that has the token before it.
int64_t PrefixCache::first_window_page(int64_t position) const {
  return std::max<int64_t>(position - std::max<int64_t>(window_ - 1, 1), 0) / kPageTokens;
}

std::vector<int32_t>& PrefixCache::children_of(int32_t page) {
  return page == kNoPlace ? roots_ : tree_[page].children;
}

PrefixCache::Match PrefixCache::match_in(int32_t page, int64_t start, int64_t common,
                                         int64_t repeatable_step) const {
  const int64_t step = std::max<int64_t>(repeatable_step, 1);
  Match match{.last_page = page};
  if (has_snapshots()) {
    for (const auto [tokens, slot] : tree_[page].snapshots) {
      if (tokens <= common && (start + tokens) % step == 0 && start + tokens > match.length) {
        match.length = start + tokens;
        match.snapshot = slot;
      }
    }
  } else if (common >= kLeastCopiedTokens) {
    match.length = (start + common) / step * step;
  }
  if (match.length <= start) {
    return {};
  }
  const int64_t first = first_window_page(match.length);
  for (int64_t number = start / kPageTokens; window_ > 0 && number >= first; --number) {
    if (tree_[page].window_page == kNoPlace) {
      return {};
    }
    page = tree_[page].parent;
  }
  return match;
}

// Siblings may hold the same tokens, with other snapshots and children, so it visits all that fit.
PrefixCache::Match PrefixCache::find(std::span<const int32_t> tokens,
                                     int64_t repeatable_step) const {
  Match best;
  int64_t shared = 0;
  std::vector<std::pair<const std::vector<int32_t>*, int64_t>> pending{{&roots_, 0}};
  while (!pending.empty()) {
    const auto [siblings, start] = pending.back();
    pending.pop_back();
    for (const int32_t number : *siblings) {
      const Page& page = tree_[number];
      const auto usable =
          std::span(page.tokens).first(repeatable_step > 0 ? page.repeatable : page.tokens.size());
      const int64_t common =
          std::ranges::mismatch(usable, tokens.subspan(start)).in1 - usable.begin();
      shared = std::max(shared, start + common);
      if (common > 0 && start + common > best.length) {
        const Match match = match_in(number, start, common, repeatable_step);
        best = match.length > best.length ? match : best;
      }
      if (common == kPageTokens) {
        pending.emplace_back(&page.children, start + kPageTokens);
      }
    }
  }
  best.shared = shared;
  return best;
}

void PrefixCache::hold_match(Lease& lease, const Match& match) {
  lease.held = match.length;
  for (int32_t page = match.last_page; page != kNoPlace; page = tree_[page].parent) {
    lease.pages.push_back(page);
  }
  std::ranges::reverse(lease.pages);
  lease.first_window_page = window_ > 0 ? first_window_page(match.length) : 0;
  for (int64_t start = 0; const int32_t page : lease.pages) {
    pages_.hold(page);
    if (window_ > 0) {
      const bool seen = std::ssize(lease.window_pages) >= lease.first_window_page;
      lease.window_pages.push_back(seen ? tree_[page].window_page : 0);
      if (seen) {
        window_pages_.hold(lease.window_pages.back());
      }
    }
    // A text that is in use may soon be taken back to an earlier snapshot.
    for (const Snapshot& snapshot : tree_[page].snapshots) {
      if (start + snapshot.tokens < match.length) {
        slots_.hold(snapshot.slot);
        slots_.release(snapshot.slot);
      }
    }
    start += kPageTokens;
  }
  lease.source = match.snapshot;
  if (lease.source != kNoPlace) {
    slots_.hold(lease.source);
  }
}

bool PrefixCache::start(Lease& lease, const Match& match, int64_t length, int64_t spare) {
  hold_match(lease, match);
  const bool copies = match.length % kPageTokens != 0;
  if (pages_.available() < pages_for(length) - match.length / kPageTokens + spare ||
      (window_ > 0 && window_pages_.available() <= spare) ||
      (has_snapshots() && slots_.available() == 0)) {
    release(lease);
    return false;
  }
  lease.target = has_snapshots() ? take_slot() : kNoPlace;
  if (copies) {
    copy_last_page(lease);
  }
  while (std::ssize(lease.pages) < pages_for(length)) {
    add_page(lease);
  }
  return true;
}

void PrefixCache::copy_last_page(Lease& lease) {
  const int32_t source = lease.pages.back();
  const int32_t window_source = tree_[source].window_page;
  lease.pages.pop_back();
  add_page(lease);
  Page& own = tree_[lease.pages.back()];
  const int64_t count = lease.held % kPageTokens;
  own.tokens.assign(tree_[source].tokens.begin(), tree_[source].tokens.begin() + count);
  own.repeatable = std::min(tree_[source].repeatable, count);
  if (window_ > 0) {
    lease.window_pages.pop_back();
    add_window_page(lease);
    window_pages_.release(window_source);
  }
  pages_.release(source);
  try {
    copy_(lease.pages.back(), source, false);
    if (window_ > 0) {
      copy_(own.window_page, window_source, true);
    }
  } catch (...) {
    own.tokens.clear();
    release(lease, true);
    throw;
  }
}

bool PrefixCache::grow(Lease& lease, int64_t count) {
  const int64_t needed = pages_for(lease.held + count);
  if (pages_.available() < needed - std::ssize(lease.pages) ||
      (window_ > 0 && window_pages_.available() < needed - std::ssize(lease.window_pages))) {
    return false;
  }
  while (std::ssize(lease.pages) < needed) {
    add_page(lease);
  }
  while (window_ > 0 && std::ssize(lease.window_pages) < needed) {
    add_window_page(lease);
  }
  return true;
}

void PrefixCache::add_page(Lease& lease) {
  const int32_t page = pages_.take();
  if (!tree_[page].tokens.empty()) {
    forget(page);
  }
  tree_[page].parent = lease.pages.empty() ? kNoPlace : lease.pages.back();
  children_of(tree_[page].parent).push_back(page);
  lease.pages.push_back(page);
}

void PrefixCache::add_window_page(Lease& lease) {
  const int32_t taken = window_pages_.take();
  const int32_t owner = lease.pages[lease.window_pages.size()];
  if (const int32_t earlier = std::exchange(window_owners_[taken], owner); earlier != kNoPlace) {
    tree_[earlier].window_page = kNoPlace;
  }
  tree_[owner].window_page = taken;
  lease.window_pages.push_back(taken);
}

int32_t PrefixCache::take_slot() {
  const int32_t slot = slots_.take();
  if (const int32_t page = std::exchange(slot_owners_[slot], kNoPlace); page != kNoPlace) {
    std::erase_if(tree_[page].snapshots, [&](const Snapshot& each) { return each.slot == slot; });
  }
  return slot;
}

/// Takes a leaf out of the tree, and empties what hangs on it.
void PrefixCache::forget(int32_t page) {
  Page& own = tree_[page];
  std::erase(children_of(own.parent), page);
  if (const int32_t window_page = std::exchange(own.window_page, kNoPlace);
      window_page != kNoPlace) {
    window_owners_[window_page] = kNoPlace;
    window_pages_.hold(window_page);
    window_pages_.release(window_page, Pool::Contents::None);
  }
  // A lease that has copied the page may still hold one of its snapshots.
  for (const Snapshot& snapshot : own.snapshots) {
    slot_owners_[snapshot.slot] = kNoPlace;
    slots_.hold(snapshot.slot);
    slots_.release(snapshot.slot, Pool::Contents::None);
  }
  own.snapshots.clear();
  own.tokens.clear();
  own.repeatable = 0;
}

void PrefixCache::commit(Lease& lease, std::span<const int32_t> tokens, int64_t repeatable) {
  for (const int32_t token : tokens) {
    Page& page = tree_[lease.pages[lease.held / kPageTokens]];
    page.tokens.push_back(token);
    page.repeatable += ++lease.held <= repeatable ? 1 : 0;
  }
  while (window_ > 0 && lease.first_window_page < first_window_page(lease.held)) {
    window_pages_.release(lease.window_pages[lease.first_window_page++]);
  }
  if (lease.source != kNoPlace && lease.source != lease.target) {
    slots_.release(lease.source, lease.source_contents);
  }
  lease.source = lease.target;
}

void PrefixCache::attach_snapshot(const Lease& lease) {
  const int32_t page = lease.pages[(lease.held - 1) / kPageTokens];
  tree_[page].snapshots.push_back({(lease.held - 1) % kPageTokens + 1, lease.target});
  slot_owners_[lease.target] = page;
}

void PrefixCache::take_snapshot(Lease& lease, Pool::Contents worth) {
  if (slots_.available() > 0) {
    attach_snapshot(lease);
    lease.source_contents = worth;
    lease.target = take_slot();
  }
}

void PrefixCache::release(Lease& lease, bool spoiled) {
  if (lease.source != kNoPlace && lease.source != lease.target) {
    slots_.release(lease.source);
  }
  if (lease.target != kNoPlace) {
    const bool keeps = lease.source == lease.target && !spoiled;
    if (keeps) {
      attach_snapshot(lease);
    }
    slots_.release(lease.target, keeps ? Pool::Contents::Valuable : Pool::Contents::None);
  }
  for (const int32_t page : std::span(lease.window_pages).subspan(lease.first_window_page)) {
    window_pages_.release(page);
  }
  for (const int32_t page : lease.pages | std::views::reverse) {
    const bool empty = tree_[page].tokens.empty();
    if (empty) {
      forget(page);
    }
    pages_.release(page, empty ? Pool::Contents::None : Pool::Contents::Valuable);
  }
  lease = {};
}

}  // namespace tenon::models
