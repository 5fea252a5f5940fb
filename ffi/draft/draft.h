// A drafting model beside a target context, driven through llama.cpp's common/speculative.h.
#pragma once

#include "core/core.h"

namespace engine {
class Drafter;
}

// Replies with a Drafter. For a head inside the target's file, `model` is the target's model. Both arguments must
// outlive the Drafter.
ENGINE_API int32_t engine_draft_create(engine::Context* target, engine::Model* model, const char* options);
ENGINE_API void engine_draft_free(engine::Drafter* drafter);
// Replies with the drafter's own Context, which it keeps.
ENGINE_API int32_t engine_draft_context(engine::Drafter* drafter);

// Follows the batch that the target has just verified, and takes rejected tokens back from both. `verdicts` has three
// integers for each draft in it: slot, tokens accepted, and the position after those.
ENGINE_API int32_t engine_draft_follow(engine::Drafter* drafter, const int32_t* verdicts, int32_t count);
// `tips` has four integers a slot: slot, position, the token that goes there, and the most tokens to draft after it.
// Replies with each draft's length and tokens.
ENGINE_API int32_t engine_draft_propose(engine::Drafter* drafter, const int32_t* tips, int32_t count);
// For a model that drafts from tokens alone. `starts` has three integers a slot: slot, position, and the token that
// goes there. Replies with the next token of each, and its probability as a float.
ENGINE_API int32_t engine_draft_next(engine::Drafter* drafter, const int32_t* starts, int32_t count);

// These do what the core's functions of the same names do, for the target and the drafter together.
ENGINE_API int32_t engine_draft_slot_copy(engine::Drafter* drafter, int32_t from, int32_t to, int32_t start,
                                          int32_t end);
ENGINE_API int32_t engine_draft_slot_foresee(engine::Drafter* drafter, int32_t from, int32_t to, int32_t position);
ENGINE_API int32_t engine_draft_slot_trim(engine::Drafter* drafter, int32_t slot, int32_t start);
ENGINE_API int64_t engine_draft_state_size(engine::Drafter* drafter, int32_t slot, int32_t partial);
ENGINE_API int32_t engine_draft_state_save(engine::Drafter* drafter, int32_t slot, int32_t partial, uint8_t* out,
                                           int64_t size);
ENGINE_API int32_t engine_draft_state_load(engine::Drafter* drafter, int32_t slot, int32_t partial,
                                           const uint8_t* state, int64_t size);
