// Language models and ONNX sessions.
#include "tenon/models.hpp"

#include "home.hpp"
#include "tenon/onnx.hpp"

namespace tenon::python {
namespace {

using HeldSession = Held<Session>;
using HeldOnnx = Held<OnnxSession>;

std::string as_path(const nb::bytes& path) { return {path.c_str(), path.size()}; }

auto open_onnx(const HeldPlace& place, const nb::bytes& path, TenonPrecision precision) {
  const std::string file = as_path(path);
  const OnnxModel model = locked(place.home(), [&] { return OnnxModel(file); });
  const auto list = [](const std::vector<TenonOnnxPort>& ports) {
    nb::list all;
    for (const TenonOnnxPort& port : ports) {
      all.append(nb::make_tuple(nb::bytes(port.name), port.type));
    }
    return all;
  };
  return nb::make_tuple(place.beside([&] { return OnnxSession(place->context, model, precision); }),
                        list(model.inputs()), list(model.outputs()));
}

Tokens encode_chat(const Tokenizer& tokenizer,
                   const std::vector<std::pair<std::string, std::string>>& turns) {
  std::vector<Message> conversation;
  conversation.reserve(turns.size());
  for (const auto& [role, content] : turns) {
    conversation.push_back({role, content});
  }
  return tokenizer.encode_chat(conversation);
}

}  // namespace

void bind_models(nb::module_& module) {
  const auto without_gil = nb::call_guard<nb::gil_scoped_release>();
  nb::class_<HeldOnnx>(module, "OnnxSession")
      .def_static("open", open_onnx)
      .def("run",
           [](const HeldOnnx& session, const HeldPlace& place,
              const std::vector<HeldValue*>& inputs) { return run_on(place, *session, inputs); });
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static("open", [](const nb::bytes& path) { return Tokenizer(as_path(path)); })
      .def(
          "encode",
          [](const Tokenizer& tokenizer, const std::string& text) {
            return tokenizer.encode(text);
          },
          without_gil)
      .def("encode_chat", encode_chat, without_gil)
      .def("has_chat", &Tokenizer::has_chat)
      .def("is_end", &Tokenizer::is_end);
  nb::class_<TextStream>(module, "TextStream")
      .def(nb::init<const Tokenizer&>())
      .def("push", &TextStream::push)
      .def("flush", &TextStream::flush);
  nb::class_<Sampler>(module, "Sampler")
      .def_static("create", [](double temperature, uint32_t top_k, double top_p, uint64_t seed) {
        return Sampler({temperature, top_k, top_p, seed});
      });
  nb::class_<HeldSession>(module, "Session")
      .def_static("open",
                  [](const HeldPlace& place, const nb::bytes& path, int64_t context_length,
                     TenonPrecision precision) {
                    const std::string file = as_path(path);
                    return place.beside([&] {
                      return Session(place->context, Model(file),
                                     {.context_length = context_length, .precision = precision});
                    });
                  })
      .def("context_length",
           [](const HeldSession& session) {
             return locked(session.home(), [&] { return session->info().context_length; });
           })
      .def("next", [](const HeldSession& session, int64_t position, const Tokens& tokens,
                      const Sampler& sampler) {
        return locked(session.home(), [&] {
          session->rewind(position);
          session->feed(tokens);
          return session->sample(sampler);
        });
      });
}

}  // namespace tenon::python
