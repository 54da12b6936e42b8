// One repository's folder in Hugging Face's cache, which huggingface_hub reads and writes too.
//
//   blobs/ETAG               a file's content, or a link into the blobs that repositories share
//   snapshots/COMMIT/NAME    a link to its blob
//   refs/REVISION            the commit that a branch or a tag was last seen at
//   tenon/checked/ETAG       the size and the time that a file had when its hash was right
//   tenon/edited/NAME        a file that was changed by hand, and then replaced by the hub's
#pragma once

#include <array>

#include "hub/client.hpp"

namespace tenon::host {

class HubCache {
 public:
  explicit HubCache(const std::string& repository);

  std::filesystem::path snapshot(const std::string& commit) const;
  /// What the cache has of a revision. It may be a part, or nothing.
  Listing list(const std::string& revision) const;
  void set_revision(const std::string& revision, const std::string& commit) const;
  bool has_partial_file() const;

  /// The ETag that a snapshot's file is linked to. Empty if it is absent, or no link.
  static std::string etag_of(const std::filesystem::path& link);
  /// Whether `path` has the content of `file`. It is hashed once, and again only after a change.
  bool is_sound(const std::filesystem::path& path, const RemoteFile& file) const;
  /// Makes `link` lead to the content of `file`, which it downloads unless its blob is sound.
  /// False if the wrong bytes came.
  bool store(const std::filesystem::path& link, const RemoteFile& file,
             const HubClient& client) const;

 private:
  void keep_if_edited(const std::filesystem::path& link, const RemoteFile& file) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
  /// The second serves where the cache is read-only.
  std::array<std::filesystem::path, 2> checked_;
};

}  // namespace tenon::host
