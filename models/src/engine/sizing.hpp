// How large an engine's cache is, and which runs its device takes.
#pragma once

#include "layers/decoder.hpp"
#include "tenon/models.h"

namespace tenon::models {

CacheSettings paged_settings(const Context& context, const Model& model,
                             const TenonSessionOptions& options);

}  // namespace tenon::models
