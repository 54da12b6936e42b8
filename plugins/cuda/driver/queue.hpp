// A queue is a CUDA stream.
#pragma once

#include "driver/context.hpp"

namespace tenon::cuda {

std::shared_ptr<Queue> make_queue(Context& context, std::optional<CUstream> given = {});

}  // namespace tenon::cuda
