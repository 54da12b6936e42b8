// The C API: engines.
#include "engine/engine.hpp"

#include "api/boundary.hpp"
#include "api/handles.hpp"

using namespace tenon::models;

struct TenonEngine {
  Engine engine;
};

const char* tenon_end_reason_name(TenonEndReason reason) {
  constexpr std::array kNames{"",       "complete", "tool_calls", "stop",
                              "length", "context",  "cancelled",  "failed"};
  return reason < kNames.size() ? kNames.at(reason) : "";
}

TenonStatus tenon_engine_create(TenonContext* context, const TenonModel* model,
                                const TenonTokenizer* tokenizer, const TenonSessionOptions* options,
                                TenonEngine** engine) {
  return api_call({context, model, tokenizer, engine}, [&] {
    const auto create = [&] {
      return std::unique_ptr<TenonEngine>(
          new TenonEngine{{tenon::Context::share(context), model->model, tokenizer->tokenizer,
                           completed(options)}});
    };
    *engine = model->model.inputs.read(create).release();
  });
}

void tenon_engine_release(TenonEngine* engine) { delete engine; }

int64_t tenon_engine_context_length(const TenonEngine* engine) {
  return engine != nullptr ? engine->engine.context_length() : 0;
}

TenonStatus tenon_engine_info(const TenonEngine* engine, TenonEngineInfo* info) {
  return api_call({engine, info}, [&] {
    TenonEngineInfo now = engine->engine.inbox().info();
    now.size = std::min<uint32_t>(sizeof now, info->size);
    std::memcpy(info, &now, now.size);
  });
}

TenonStatus tenon_engine_warm_up(TenonEngine* engine) {
  return api_call({engine}, [&] { engine->engine.warm_up(); });
}

TenonStatus tenon_engine_tune(TenonEngine* engine, int64_t tokens, TenonTuningSink sink,
                              void* user) {
  return api_call({engine}, [&] { engine->engine.tune(tokens, sink, user); });
}

TenonStatus tenon_engine_submit(TenonEngine* engine, const char* json, uint64_t bytes,
                                uint64_t* request) {
  return tenon_engine_submit_tagged(engine, json, bytes, 0, request);
}

TenonStatus tenon_engine_submit_tagged(TenonEngine* engine, const char* json, uint64_t bytes,
                                       uint64_t tag, uint64_t* request) {
  return api_call({engine, json, request},
                  [&] { *request = engine->engine.submit({json, bytes}, tag); });
}

TenonStatus tenon_engine_wait(TenonEngine* engine, double seconds) {
  return api_call({engine}, [&] { engine->engine.inbox().wait(seconds); });
}

TenonStatus tenon_engine_wake(TenonEngine* engine) {
  return api_call({engine}, [&] { engine->engine.inbox().wake(); });
}

TenonStatus tenon_engine_cancel(TenonEngine* engine, uint64_t request) {
  return api_call({engine}, [&] { engine->engine.inbox().cancel(request); });
}

TenonStatus tenon_engine_step(TenonEngine* engine, TenonUpdateSink sink, void* user,
                              uint64_t* unfinished) {
  return api_call({engine}, [&] {
    require(sink != nullptr, "the sink is NULL");
    const uint64_t left =
        engine->engine.step([&](const TenonUpdate& update) { sink(user, &update); });
    if (unfinished != nullptr) {
      *unfinished = left;
    }
  });
}

TenonStatus tenon_engine_logits(TenonEngine* engine, const int32_t* tokens, uint64_t count,
                                float* logits) {
  return api_call({engine}, [&] {
    require(count == 0 || (tokens != nullptr && logits != nullptr), "a required argument is NULL");
    engine->engine.score({tokens, count}, logits);
  });
}

TenonStatus tenon_engine_embed(TenonEngine* engine, const int32_t* tokens, uint64_t count,
                               TenonPooling pooling, float* embedding) {
  return api_call({engine, embedding}, [&] {
    require(count == 0 || tokens != nullptr, "the tokens are NULL");
    engine->engine.embed({tokens, count}, pooling, embedding);
  });
}
