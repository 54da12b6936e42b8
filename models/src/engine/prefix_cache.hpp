// Which pages of the cache hold which tokens. The pages form a tree, in which a path from the root
// spells a text, so sequences that start alike share pages. Only full pages are shared: a sequence
// that goes on from the middle of one gets a copy.
//
// Two things hang on a page, and are dropped sooner than it: the page of the sliding layers for the
// same tokens, and snapshots of the recurrent layers' state after one of its tokens.
#pragma once

#include <functional>
#include <span>

#include "engine/pool.hpp"
#include "layers/caches.hpp"

namespace tenon::models {

constexpr int32_t kNoPlace = -1;

/// What a sequence holds of the cache.
struct Lease {
  int64_t held = 0;  // the tokens that the layers have taken
  std::vector<int32_t> pages{};
  std::vector<int32_t> window_pages{};  // those before `first_window_page` are no longer its own
  int64_t first_window_page = 0;
  /// The slots that its next run takes the recurrent state from, and leaves it in. The source is
  /// none, a snapshot, or the target.
  int32_t source = kNoPlace;
  int32_t target = kNoPlace;
  Pool::Contents source_contents = Pool::Contents::Valuable;
};

class PrefixCache {
 public:
  struct Sizes {
    int64_t pages = 0;
    int64_t window = 0;  // 0 without sliding layers
    int64_t window_pages = 0;
    int64_t slots = 0;  // 0 without recurrent layers
  };

  /// How much of a text the cache holds.
  struct Match {
    int64_t length = 0;  // that all layers can go on from
    int64_t shared = 0;  // that an earlier text has in common with it
    int32_t last_page = kNoPlace;
    int32_t snapshot = kNoPlace;
  };

  /// Has the device copy a page, of the sliding layers or of the others.
  using CopyPage = std::function<void(int32_t target, int32_t source, bool slides)>;

  PrefixCache(const Sizes& sizes, CopyPage copy);

  const Pool& pages() const { return pages_; }
  bool has_snapshots() const { return slots_.size() > 0; }

  /// With a `repeatable_step`, it finds only a multiple of so many repeatable tokens.
  Match find(std::span<const int32_t> tokens, int64_t repeatable_step) const;
  /// Gives an empty lease the match, and pages for `length` tokens. It returns false, and leaves
  /// the lease empty, unless `spare` more pages would be available.
  bool start(Lease& lease, const Match& match, int64_t length, int64_t spare);
  /// Makes room for a run of `count` more tokens, if there is any.
  bool grow(Lease& lease, int64_t count);
  /// After such a run. The text's first `repeatable` tokens are computed in runs that are always
  /// the same.
  void commit(Lease& lease, std::span<const int32_t> tokens, int64_t repeatable);
  /// Keeps the recurrent state as it is after the last commit, if a slot is available.
  void take_snapshot(Lease& lease, Pool::Contents worth);
  /// Empties the lease. What it has computed stays, except for a recurrent state that a failed run
  /// has `spoiled`.
  void release(Lease& lease, bool spoiled = false);

 private:
  struct Snapshot {
    int64_t tokens;  // of its page
    int32_t slot;
  };

  struct Page {
    int32_t parent = kNoPlace;
    int32_t window_page = kNoPlace;
    int64_t repeatable = 0;
    std::vector<int32_t> tokens;
    std::vector<int32_t> children;
    std::vector<Snapshot> snapshots;
  };

  /// The best match that ends in this page, where the text has `common` of the page's tokens.
  Match match_in(int32_t page, int64_t start, int64_t common, int64_t repeatable_step) const;
  std::vector<int32_t>& children_of(int32_t page);
  int64_t first_window_page(int64_t position) const;
  void hold_match(Lease& lease, const Match& match);
  void copy_last_page(Lease& lease);
  void add_page(Lease& lease);
  void add_window_page(Lease& lease);
  int32_t take_slot();
  void attach_snapshot(const Lease& lease);
  void forget(int32_t page);

  int64_t window_;
  CopyPage copy_;
  Pool pages_;
  Pool window_pages_;
  Pool slots_;
  std::vector<Page> tree_;
  std::vector<int32_t> roots_;
  /// The page that each hangs on, or none.
  std::vector<int32_t> window_owners_;
  std::vector<int32_t> slot_owners_;
};

}  // namespace tenon::models
