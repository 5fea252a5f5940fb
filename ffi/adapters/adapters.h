// Changes the strength of the LoRA adapters that a model was loaded with.
#pragma once

#include "shared/reply.h"

namespace engine {
struct Context;
}

// `scales` has one for each adapter, and holds for the batches from now on.
ENGINE_API int32_t engine_adapters_scale(engine::Context* context, const float* scales);
