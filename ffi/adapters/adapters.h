// Changes the strength of the LoRA adapters that a model was loaded with.
#pragma once

#include "shared/reply.h"

namespace engine {
struct Context;
}

// `scales` has one value for each adapter. They apply to every later batch.
ENGINE_API int32_t engine_adapters_scale(engine::Context* context, const float* scales);
