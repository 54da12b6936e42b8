// What an endpoint makes of a request: work for the model, and a way to write the response.
#pragma once

#include "server/loose_schemas.hpp"
#include "server/members.hpp"
#include "server/runner.hpp"

namespace tenon::host {

/// Turns updates into the body of a response. A *part* is one request to the model.
class Reply {
 public:
  virtual ~Reply() = default;

  /// It never gets the end of a part that has failed.
  virtual void take(size_t part, const Update& update) = 0;
  /// About how much an update that it has just taken adds to the response.
  virtual size_t bytes_added(size_t /*part*/, const Update& update) const {
    constexpr size_t kBytesOfScore = 70;
    return update.text.size() + kBytesOfScore * update.scores.size();
  }
  /// Whether a stream keeps what it has sent, to repeat it at its end.
  virtual bool repeats_stream() const { return false; }
  /// For a stream: the events for all that it has taken since the last call.
  virtual std::string events() { return ""; }
  /// After all parts have ended: a stream's last events, or else the whole body.
  virtual std::string finish() = 0;
  /// The last events of a stream that has begun, and cannot go on.
  virtual std::string fail(const ApiError& error) { return event_of(error.json()); }
};

/// Each part is the settings and one prompt. The copies of a prompt are neighbours.
struct Plan {
  Json settings = Json::object();
  std::vector<Json> prompts;   // each is an object with "messages", "text" or "tokens"
  LooseSchemas loose_schemas;  // among the settings
  size_t copies = 1;
  bool streams = false;
  std::unique_ptr<Reply> reply;
};

using Endpoint = Plan (*)(Members& body, const ServedModel& model);

Plan plan_chat(Members& body, const ServedModel& model);
Plan plan_completion(Members& body, const ServedModel& model);
Plan plan_response(Members& body, const ServedModel& model);
Plan plan_embeddings(Members& body, const ServedModel& model);

}  // namespace tenon::host
