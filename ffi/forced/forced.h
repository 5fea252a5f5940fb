// Drafts the text that a sampler's grammar forces to come next. It uses llama.cpp's public headers alone.
#pragma once

#include "core/core.h"

// Replies with the tokens of the text that must come next. `characters` are the tokens that spell one character each,
// the commonest first.
ENGINE_API int32_t engine_forced_tokens(engine::Model* model, engine::Sampler* sampler, const int32_t* characters,
                                        int32_t count);
