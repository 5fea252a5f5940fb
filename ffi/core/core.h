// The core of the bridge: devices, models, contexts and samplers. It uses llama.cpp's public headers alone, so that it
// builds against other versions. `options` are the records of options.h; statuses are those of shared/reply.h.
#pragma once

#include "shared/reply.h"

namespace engine {
struct Model;
struct Context;
class Sampler;
}  // namespace engine

// How well a backend library suits this processor; 0 if it cannot run on it.
ENGINE_API int32_t engine_backend_score(const char* path);
ENGINE_API int32_t engine_backend_load(const char* path);
// Adds the devices of the RPC node at `endpoint`.
ENGINE_API int32_t engine_backend_connect(const char* endpoint);
// Replies with JSON.
ENGINE_API int32_t engine_devices();

// Replies with a Model.
ENGINE_API int32_t engine_model_load(const char* options);
ENGINE_API void engine_model_free(engine::Model* model);
// Replies with JSON.
ENGINE_API int32_t engine_model_facts(engine::Model* model);
// Replies with each token's offset and one more, then each token's flags, then the tokens' bytes.
ENGINE_API int32_t engine_vocabulary(engine::Model* model);
// Replies with tokens. Any thread may call this and the next.
ENGINE_API int32_t engine_tokenize(engine::Model* model, const char* text, int32_t length, int32_t parse_special);
// Replies with nothing once the grammar has proved sound, and with some text while other threads still compile it.
ENGINE_API int32_t engine_grammar_check(engine::Model* model, const char* options);

// Replies with a Context.
ENGINE_API int32_t engine_context_create(engine::Model* model, const char* options);
ENGINE_API void engine_context_free(engine::Context* context);
// Replies with JSON.
ENGINE_API int32_t engine_context_facts(engine::Context* context);

// Computes one batch and samples from it. `chunks` has four integers a chunk: slot, position, tokens, and how many of
// those are a draft. `samplers` has one entry a chunk, null where nothing is sampled. Replies as Sampler::sample does.
ENGINE_API int32_t engine_step(engine::Context* context, const int32_t* chunks, int32_t chunk_count,
                               const int32_t* tokens, engine::Sampler* const* samplers);
// Computes one batch for the sake of its kernels, and waits for it. The fourth integer of a chunk is its rows of
// logits.
ENGINE_API int32_t engine_rehearse(engine::Context* context, const int32_t* chunks, int32_t chunk_count,
                                   const int32_t* tokens);
// Computes `count` tokens of one slot and writes the logits of the last `rows` to `out`.
ENGINE_API int32_t engine_logits(engine::Context* context, int32_t slot, int32_t position, const int32_t* tokens,
                                 int32_t count, int32_t rows, float* out);
// Replies with a vector for each input or, without pooling, each token. `lengths` cuts `tokens` into inputs.
ENGINE_API int32_t engine_embed(engine::Context* context, const int32_t* lengths, int32_t count, const int32_t* tokens);

// Positions run from `start` up to `end`; -1 is no bound.
ENGINE_API int32_t engine_slot_copy(engine::Context* context, int32_t from, int32_t to, int32_t start, int32_t end);
// Has the next batch give `to` the recurrent state that `from` has at `position`. It needs `foreseesCheckpoints`.
ENGINE_API int32_t engine_slot_foresee(engine::Context* context, int32_t from, int32_t to, int32_t position);
ENGINE_API int32_t engine_slot_trim(engine::Context* context, int32_t slot, int32_t start);
// The position after the slot's last, or 0 if it is empty. For a model with a sliding window or a recurrent state,
// llama.cpp looks at that state, so a slot that has cells without it gives 0 too.
ENGINE_API int32_t engine_slot_end(engine::Context* context, int32_t slot);
// With `partial`, only what cannot be trimmed: recurrent state and the sliding window.
ENGINE_API int64_t engine_state_size(engine::Context* context, int32_t slot, int32_t partial);
ENGINE_API int32_t engine_state_save(engine::Context* context, int32_t slot, int32_t partial, uint8_t* out,
                                     int64_t size);
ENGINE_API int32_t engine_state_load(engine::Context* context, int32_t slot, int32_t partial, const uint8_t* state,
                                     int64_t size);

// Replies with a Sampler that has seen `tokens`, of which the last `generated` are its own.
ENGINE_API int32_t engine_sampler_create(engine::Model* model, const char* options, const int32_t* tokens,
                                         int32_t count, int32_t generated);
ENGINE_API void engine_sampler_free(engine::Sampler* sampler);
// Samples once from logits of the caller's. Replies as Sampler::sample does.
ENGINE_API int32_t engine_sampler_sample(engine::Sampler* sampler, float* logits);
