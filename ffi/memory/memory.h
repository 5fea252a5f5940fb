// What a context takes on each device. This needs a header that llama.cpp does not install, so it is optional.
#pragma once

#include "core/core.h"

// Replies with JSON. For a model loaded with `no_alloc`, the sizes are what a real load would take.
ENGINE_API int32_t engine_memory_use(engine::Context* context);
