// The C API: models, sessions and samplers.
#include "api/boundary.hpp"
#include "api/handles.hpp"
#include "generation/sampler.hpp"
#include "generation/session.hpp"
#include "writing/mixes.hpp"
#include "writing/writing.hpp"

using namespace tenon::models;

struct TenonSession {
  Session session;
  std::vector<float> logits{};
};

struct TenonSampler {
  Sampler sampler;
};

TenonStatus tenon_model_open(const char* path, TenonModel** model) {
  return api_call({path, model}, [&] {
    auto opened = std::make_unique<TenonModel>(TenonModel{Model::open(path)});
    const Model& read = opened->model;
    // Building the graph checks every tensor, so a model that opens is whole.
    Decoder::check(read);
    opened->info = {sizeof(TenonModelInfo),
                    0,
                    read.architecture.c_str(),
                    read.vocabulary,
                    read.context_length,
                    std::ssize(read.layers),
                    0,
                    read.width,
                    read.short_context_length()};
    for (const auto& [name, weight] : read.weights) {
      opened->info.weight_bytes += weight.file_bytes();
    }
    *model = opened.release();
  });
}

void tenon_model_release(TenonModel* model) { delete model; }

const TenonModelInfo* tenon_model_info(const TenonModel* model) {
  return model != nullptr ? &model->info : nullptr;
}

const char* tenon_model_file(const TenonModel* model, uint32_t index) {
  return model != nullptr && index < model->files.size() ? model->files[index].c_str() : nullptr;
}

const char* tenon_written_type(uint32_t index) { return Mix::name_at(index); }

TenonStatus tenon_model_write_with(TenonContext* context, const TenonModel* model,
                                   const TenonWriteOptions* options, const char* path,
                                   uint32_t* requantized) {
  const TenonWriteOptions whole = completed(options);
  return api_call({context, model, whole.type, path}, [&] {
    const uint32_t count = write_model(tenon::Context::share(context), model->model, whole, path);
    if (requantized != nullptr) {
      *requantized = count;
    }
  });
}

TenonStatus tenon_model_write(TenonContext* context, const TenonModel* model, const char* type,
                              const char* path) {
  const TenonWriteOptions options{sizeof options, 0, type, nullptr};
  return tenon_model_write_with(context, model, &options, path, nullptr);
}

TenonStatus tenon_session_create(TenonContext* context, const TenonModel* model,
                                 const TenonSessionOptions* options, TenonSession** session) {
  return api_call({context, model, session}, [&] {
    const auto create = [&] {
      return std::unique_ptr<TenonSession>(
          new TenonSession{{tenon::Context::share(context), model->model, completed(options)}});
    };
    *session = model->model.inputs.read(create).release();
  });
}

void tenon_session_release(TenonSession* session) { delete session; }

TenonStatus tenon_session_info(const TenonSession* session, TenonSessionInfo* info) {
  return api_call({session, info}, [&] {
    TenonSessionInfo now = session->session.info();
    now.size = std::min(now.size, info->size);
    std::memcpy(info, &now, now.size);
  });
}

TenonStatus tenon_session_feed(TenonSession* session, const int32_t* tokens, uint64_t count,
                               float* logits) {
  return api_call({session}, [&] {
    require(tokens != nullptr || count == 0, "the tokens are NULL");
    session->session.feed({tokens, count}, logits);
  });
}

TenonStatus tenon_session_select(TenonSession* session, uint32_t sequence) {
  return api_call({session}, [&] { session->session.select(sequence); });
}

TenonStatus tenon_session_step(TenonSession* session, const uint32_t* sequences,
                               const int32_t* tokens, uint32_t count, int32_t* likeliest,
                               float* logits) {
  return api_call({session, sequences, tokens}, [&] {
    session->session.step({sequences, count}, {tokens, count}, likeliest, logits);
  });
}

TenonStatus tenon_session_logits(TenonSession* session, float* logits) {
  return api_call({session, logits}, [&] {
    session->session.read_logits(std::span(logits, session->session.vocabulary()));
  });
}

TenonStatus tenon_session_sample(TenonSession* session, TenonSampler* sampler, int32_t* token) {
  return api_call({session, token}, [&] {
    if (sampler == nullptr || sampler->sampler.greedy()) {
      *token = session->session.likeliest();
      return;
    }
    session->logits.resize(session->session.vocabulary());
    session->session.read_logits(session->logits);
    session->session.suppress(session->logits);
    *token = sampler->sampler.pick(session->logits);
  });
}

TenonStatus tenon_session_rewind(TenonSession* session, int64_t position) {
  return api_call({session}, [&] { session->session.rewind(position); });
}

TenonStatus tenon_session_plan(TenonSession* session, int64_t tokens, const TenonPlanInfo** info) {
  return api_call({session, info}, [&] { *info = &session->session.plan(tokens); });
}

TenonStatus tenon_session_tune(TenonSession* session, int64_t tokens, TenonTuningSink sink,
                               void* user) {
  return api_call({session}, [&] { session->session.tune(tokens, sink, user); });
}

TenonStatus tenon_sampler_create(const TenonSamplerOptions* options, TenonSampler** sampler) {
  return api_call({options, sampler},
                  [&] { *sampler = new TenonSampler{Sampler(completed(options))}; });
}

void tenon_sampler_release(TenonSampler* sampler) { delete sampler; }

TenonStatus tenon_sampler_pick(TenonSampler* sampler, const float* logits, uint64_t count,
                               int32_t* token) {
  return api_call({sampler, logits, token},
                  [&] { *token = sampler->sampler.pick({logits, count}); });
}
