// The options of `tenon serve`. It is a header for the same reason as answer_options.hpp.
#pragma once

#include <CLI/CLI.hpp>

#include "chat/answer_options.hpp"

namespace tenon::host {

inline void add_server_options(CLI::App& app, ServerOptions& server) {
  const auto count = [&](const char* option, int64_t& value, int64_t most, const char* help) {
    CLI::Option* added = app.add_option(option, value, help);
    added->check(CLI::Range(int64_t{1}, most).description(""));
    if (value > 0) {
      added->capture_default_str();
    }
  };
  app.option_defaults()->group("The server");
  app.add_option("--host", server.host, "The address to listen on")->capture_default_str();
  app.add_option("--port", server.port, "0 picks a free one")
      ->capture_default_str()
      ->check(CLI::Range(0, 65535).description(""));
  app.add_option("--name", server.name, "The model's name for clients");
  CLI::Option* key = add_file_option(app, "--api-key", server.api_key, "KEY",
                                     "Serve only clients that send it; or set TENON_API_KEY");
  app.add_flag("--no-api-key", server.no_api_key, "Serve anyone who can reach the address")
      ->excludes(key);
  app.add_option("--allow-origin", server.allowed_origins, "Let this site's pages call; may repeat")
      ->type_name("URL")
      ->allow_extra_args(false);
  app.add_option("--allow-host", server.allowed_hosts, "Another name of this server; may repeat")
      ->type_name("NAME")
      ->allow_extra_args(false);
  count("--sequences", server.sequences, 4096,
        "Answers computed at once (default 256 on a discrete GPU, else 16)");
  count("--cache-tokens", server.cache_tokens, INT32_MAX, "Tokens in the KV cache that they share");
  count("--max-requests", server.requests, 16384, "Requests that may run or wait");
  count("--max-connections", server.connections, 1 << 20, "Connections that may be open");
  count("--timeout", server.timeout, 86400, "Seconds that a client may be idle or slow");
  app.add_option("--pooling", server.pooling, "The tokens that an embedding is made of")
      ->transform(CLI::IsMember({"mean", "first", "last"}, CLI::ignore_case));
}

}  // namespace tenon::host
