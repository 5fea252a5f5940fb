// Reads what the latest batch left, whole and unsampled: for comparing devices, and for decision models.
#pragma once

#include "shared/reply.h"

namespace engine {
struct Context;
}

// Replies with the logits of `count` tokens of the batch from `first` on or, with `embeddings`, their embeddings.
ENGINE_API int32_t engine_outputs(engine::Context* context, int32_t first, int32_t count, int32_t embeddings);
