// Requests to the hub about one repository. They wait and retry as huggingface_hub does.
#pragma once

#include "environment.hpp"
#include "hub/http.hpp"
#include "hub/selection.hpp"

namespace tenon::host {

struct Listing {
  std::string commit;
  FileNames files;
};

struct RemoteFile {
  std::string name;
  std::string url;
  std::string etag;
  std::optional<uint64_t> size;
};

/// Its requests throw NetworkError.
class HubClient {
 public:
  explicit HubClient(HubName name);

  /// It asks again only while `is_needed` says that the cache cannot stand in.
  Listing list(const std::function<bool()>& is_needed) const;
  RemoteFile describe(const std::string& commit, const std::string& name) const;
  /// Continues `partial`, across broken connections too. False if the hub sends something of
  /// another length: what had arrived before is then kept.
  bool download(const RemoteFile& file, const std::filesystem::path& partial) const;

 private:
  /// Throws unless the status is one of success. `what` names the thing that is asked for.
  HttpResponse send(HttpRequest request, const std::string& what) const;
  std::string cure_for(const HttpResponse& response) const;

  HubName name_;
  std::string endpoint_ = hub_endpoint();
  std::string token_;
  std::string token_source_;
};

}  // namespace tenon::host
