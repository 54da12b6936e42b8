// Language models and ONNX sessions.
#include "locking.hpp"
#include "tenon/engine.hpp"
#include "tenon/onnx.hpp"

namespace tenon::python {
namespace {

using HeldOnnx = Held<OnnxSession>;

std::string as_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

/// The name, the type and the sizes of each. A size that each run chooses is its name.
nb::list ports_of(const std::vector<TenonOnnxPort>& ports) {
  nb::list all;
  for (const TenonOnnxPort& port : ports) {
    nb::list sizes;
    for (int32_t axis = 0; axis < port.rank; ++axis) {
      sizes.append(port.shape[axis] >= 0 ? nb::cast(port.shape[axis])
                                         : nb::bytes(port.size_names[axis]));
    }
    all.append(nb::make_tuple(nb::bytes(port.name), port.type,
                              port.rank >= 0 ? nb::object(sizes) : nb::none()));
  }
  return all;
}

/// `source` is the model's path, or else the model itself.
auto open_onnx(const HeldPlace& place, const nb::bytes& source, bool is_path,
               const std::optional<std::vector<std::string>>& outputs, TenonPrecision precision) {
  const std::span bytes(source.c_str(), source.size());
  const OnnxModel model = locked(place.mutex(), [&] {
    const OnnxModel whole = is_path ? OnnxModel(std::string(bytes.begin(), bytes.end()))
                                    : OnnxModel(std::as_bytes(bytes));
    return outputs ? whole.with_outputs(*outputs) : whole;
  });
  return nb::make_tuple(place.beside([&] { return OnnxSession(place->context, model, precision); }),
                        ports_of(model.inputs()), ports_of(model.outputs()));
}

/// A TenonUpdate that outlives its sink's call.
struct Update : TenonUpdate {
  explicit Update(const TenonUpdate& given)
      : TenonUpdate(given), characters(text_of(given)), name(given.tool_name), id(given.call_id) {
    for (const auto [each, score] : std::span(given.alternatives, given.alternative_count)) {
      likeliest.emplace_back(each, score);
    }
    values.assign(given.embedding, given.embedding + given.embedding_count);
  }

  std::string characters;
  std::string name;
  std::string id;
  std::vector<std::pair<int32_t, float>> likeliest;
  std::vector<float> values;
};

/// Updates wait here, so that a step which is cancelled loses none.
struct Generator {
  Engine engine;
  std::vector<Update> updates{};
};
using HeldGenerator = Held<Generator>;

auto open_engine(const HeldPlace& place, const nb::bytes& path, const Tokenizer& tokenizer,
                 int64_t context_length, TenonPrecision precision, uint32_t sequences,
                 int64_t cache_tokens, TenonType cache_type) {
  const std::string file = as_string(path);
  const SessionOptions options{.context_length = context_length,
                               .cache_type = cache_type,
                               .precision = precision,
                               .sequence_count = sequences,
                               .cache_tokens = cache_tokens};
  return place.beside(
      [&] { return Generator{Engine(place->context, Model(file), tokenizer, options)}; });
}

/// Python raises Ctrl-C as soon as a call returns, which would lose a returned value.
void step_into(const HeldGenerator& held, nb::list inbox) {
  const auto step = [&] {
    try {
      held->engine.step([&](const TenonUpdate& each) { held->updates.emplace_back(each); });
    } catch (const Error& error) {
      // The last update of each request has the cause.
      if (error.status() != TENON_DEVICE_FAILED || held->updates.empty()) {
        throw;
      }
    }
    return std::exchange(held->updates, {});
  };
  inbox.extend(nb::cast(locked(held.mutex(), step)));
}

nb::bytearray as_bytes(const std::vector<float>& values) {
  return nb::bytearray(values.data(), values.size() * sizeof(float));
}

void bind_updates(nb::module_& module) {
  nb::class_<Update>(module, "Update")
      .def_ro("kind", &Update::kind)
      .def_ro("request", &Update::request)
      .def_ro("text", &Update::characters)
      .def_ro("tool_name", &Update::name)
      .def_ro("call_id", &Update::id)
      .def_prop_ro("token", [](const Update& each) { return each.token.token; })
      .def_prop_ro("logprob", [](const Update& each) { return each.token.log_probability; })
      .def_ro("alternatives", &Update::likeliest)
      .def_prop_ro("reason", [](const Update& each) { return tenon_end_reason_name(each.reason); })
      .def_ro("prompt_tokens", &Update::prompt_tokens)
      .def_ro("cached_tokens", &Update::cached_tokens)
      .def_ro("dropped_messages", &Update::dropped_messages)
      .def_prop_ro("embedding", [](const Update& each) { return as_bytes(each.values); })
      .def_ro("seed", &Update::seed);
}

nb::dict info_of(const HeldGenerator& held) {
  const TenonEngineInfo info = held->engine.info();
  nb::dict all;
  all["healthy"] = info.health == TENON_OK;
  for (const auto& [name, count] : {std::pair("sequences", info.sequences),
                                    {"running", info.running},
                                    {"waiting", info.waiting},
                                    {"page_tokens", info.page_tokens},
                                    {"pages", info.pages},
                                    {"used_pages", info.used_pages},
                                    {"cached_pages", info.cached_pages},
                                    {"steps", info.steps},
                                    {"prompt_tokens", info.prompt_tokens},
                                    {"cached_tokens", info.cached_tokens},
                                    {"generated_tokens", info.generated_tokens},
                                    {"preemptions", info.preemptions}}) {
    all[name] = count;
  }
  return all;
}

void bind_engines(nb::module_& module) {
  nb::class_<HeldGenerator>(module, "Engine")
      .def_static("open", open_engine)
      .def("context_length",
           [](const HeldGenerator& held) { return held->engine.context_length(); })
      .def("info", info_of)
      .def("warm_up",
           [](const HeldGenerator& held) { locked(held.mutex(), [&] { held->engine.warm_up(); }); })
      .def("submit",
           [](const HeldGenerator& held, const nb::bytes& json) {
             const std::string request = as_string(json);
             const nb::gil_scoped_release released;
             return held->engine.submit(request);
           })
      .def("cancel",
           [](const HeldGenerator& held, uint64_t number) { held->engine.cancel(number); })
      .def("step", step_into)
      .def("logits",
           [](const HeldGenerator& held, const Tokens& tokens) {
             return as_bytes(locked(held.mutex(), [&] { return held->engine.logits(tokens); }));
           })
      .def("embed", [](const HeldGenerator& held, const Tokens& tokens, TenonPooling pooling) {
        return as_bytes(locked(held.mutex(), [&] { return held->engine.embed(tokens, pooling); }));
      });
}

}  // namespace

void bind_models(nb::module_& module) {
  const auto without_gil = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<HeldOnnx>(module, "OnnxSession")
      .def_static("open", open_onnx, nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg())
      .def("plan",
           [](const HeldOnnx& session, const HeldPlace& place,
              const std::vector<HeldValue*>& inputs) {
             return describe(
                 *locked(place.mutex(), [&] { return &session->plan(tensors_of(place, inputs)); }));
           })
      .def("tune",
           [](const HeldOnnx& session, const HeldPlace& place,
              const std::vector<HeldValue*>& inputs) {
             locked(place.mutex(), [&] {
               session->tune(tensors_of(place, inputs), [](const TenonTuningReport&) {});
             });
           })
      .def("run",
           [](const HeldOnnx& session, const HeldPlace& place,
              const std::vector<HeldValue*>& inputs) { return run_on(place, *session, inputs); });
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static("open", [](const nb::bytes& path) { return Tokenizer(as_string(path)); })
      .def(
          "encode",
          [](const Tokenizer& tokenizer, const std::string& text) {
            return tokenizer.encode(text);
          },
          without_gil)
      .def("decode", [](const Tokenizer& tokenizer, const Tokens& tokens,
                        bool keep_special) { return tokenizer.decode(tokens, keep_special); })
      .def("with_template",
           [](const Tokenizer& tokenizer, const std::string& source) {
             return tokenizer.with_template(source, "chat_template");
           })
      .def("has_chat", &Tokenizer::has_chat);
  bind_updates(module);
  bind_engines(module);
}

}  // namespace tenon::python
