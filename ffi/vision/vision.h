// Images and audio, through llama.cpp's mtmd. Any thread may measure and lay out; one thread makes the other calls.
#pragma once

#include "core/core.h"

namespace engine {
struct Projector;
class Image;
class Follower;
}  // namespace engine

// Replies with JSON: what a projector would take on each device, and whether its images must be computed whole.
ENGINE_API int32_t engine_projector_inspect(const char* options);
// Replies with a Projector, which lasts as long as the process.
ENGINE_API int32_t engine_projector_open(engine::Model* model, const char* options);

// Decodes an image file, and replies with its width and height. For audio, those are its count of samples and 0.
ENGINE_API int32_t engine_image_measure(engine::Projector* projector, const uint8_t* file, int32_t length);
// Tokenizes the `part` records, which follow `start` tokens: `t` and a text, `s` and a text with control tokens, or `i`
// and an image's `WIDTH,HEIGHT`. Replies with runs of integers: -1, a count and that many tokens; or for a tile, the
// index of its part, its cells, its positions and whether it must be computed whole.
ENGINE_API int32_t engine_projector_lay_out(engine::Projector* projector, const char* parts);

// Replies with an Image, which follows `earlier` others in its prompt and begins at its cell `start`. Without a file it
// is a blank one.
ENGINE_API int32_t engine_image_open(engine::Projector* projector, const uint8_t* file, int32_t length, int32_t earlier,
                                     int32_t start);
ENGINE_API void engine_image_free(engine::Image* image);
// Has another thread get a tile ready. Replies with 1 if it is ready within the time, else with 0.
ENGINE_API int32_t engine_image_prepare(engine::Image* image, int32_t tile, int32_t milliseconds);
// Computes the tile that is ready into a slot, and replies with its cells. `follower` is a Drafter or null.
ENGINE_API int32_t engine_image_place(engine::Image* image, engine::Context* context, engine::Follower* follower,
                                      int32_t slot, int32_t position);
