// Who may use the server. A browser sends any site's requests to the user's own machine, so the
// loopback alone keeps no site out.
#pragma once

#include "commands/commands.hpp"
#include "http/http_server.hpp"

namespace tenon::host {

/// Its checks throw an ApiError.
class Guard {
 public:
  /// Throws if the server would be open to a network, and the user has not asked for that.
  Guard(const ServerOptions& options, bool on_loopback);

  /// Refuses a request from another site's page, unless the user allows that site. For one that is
  /// allowed, it adds the headers that let the page read the response.
  void check_site(Exchange& exchange) const;
  void check_key(const HttpRequest& request) const;
  bool has_key() const { return !key_.empty(); }

 private:
  /// Another site can point its own name at this machine, and its page then has the same origin.
  bool is_own_host(const std::string& authority) const;

  std::string key_;
  bool on_loopback_;
  std::vector<std::string> hosts_{"localhost"};
  std::vector<std::string> origins_;
};

}  // namespace tenon::host
