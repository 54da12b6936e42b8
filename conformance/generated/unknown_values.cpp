// Generated requests with one value from a later ABI, anywhere in them. A plugin must decline each.
#include "generated/draft.hpp"
#include "harness/requests.hpp"

namespace tenon::conformance {
namespace {

constexpr uint32_t kFromALaterAbi = 0x7001;

/// The request with each of its enumerations spoiled in turn, by what was spoiled.
std::map<std::string, sdk::Request> spoiled_copies(const sdk::Request& request) {
  std::map<std::string, sdk::Request> copies;
  const auto copy = [&](const auto&... name) -> sdk::Request& {
    return copies[text(name...)] = request;
  };
  copy("the precision").precision = kFromALaterAbi;
  for (size_t i = 0; i < request.values.size(); ++i) {
    copy("the role of v", i).values[i].role = kFromALaterAbi;
    if (!request.values[i].scheme) {
      copy("the type of v", i).values[i].type = kFromALaterAbi;
    }
    if (request.values[i].role == TENON_ROLE_CONSTANT) {
      sdk::Value& value = copy("the layout of v", i).values[i];
      value.strides = sdk::Value::dense(value.type, value.shape, value.scheme).strides;
      value.alignment = 256;
      value.layout = 0x7001700170017001;
    }
  }
  for (size_t i = 0; i < request.nodes.size(); ++i) {
    copy("the op of node ", i).nodes[i].op = kFromALaterAbi;
    copy("an attribute of node ", i).nodes[i].attributes[kFromALaterAbi] = {1};
    if (request.nodes[i].op == TENON_OP_REDUCE) {
      copy("the reduction").nodes[i].attributes[TENON_ATTRIBUTE_REDUCTION] = {kFromALaterAbi};
    }
    if (const size_t count = request.nodes[i].expression.instructions.size(); count > 0) {
      copy("an instruction of node ", i).nodes[i].expression.instructions[count / 2].opcode =
          kFromALaterAbi;
    }
  }
  return copies;
}

void expect_all_declined(const Session& session, sdk::Request request) {
  request.precision = session.precision_for(request.precision);
  for (const auto& [place, copy] : spoiled_copies(request)) {
    const auto ignore = [](void*, const TenonCandidate*) {};
    check_refused(session.api.propose(session.device.get(), Lent(copy).get(), ignore, nullptr),
                  TENON_DECLINED,
                  text(describe(request), "with an unknown value for ", place, ", propose"));
  }
}

}  // namespace

void add_unknown_value_sweeps(Catalog& catalog) {
  for (const Subject& subject : subjects()) {
    for (int i = 0; i < 4; ++i) {
      catalog.generate(
          subject.profile, text("later_values/", subject.name, "/", i),
          [&subject](const Choices& choices) -> Body {
            return [problem = generate_problem(subject, choices)](const Session& session) {
              expect_all_declined(session, as_the_plugin_takes(session, problem).back().request);
            };
          });
    }
  }
}

}  // namespace tenon::conformance
