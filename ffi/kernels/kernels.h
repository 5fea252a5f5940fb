// Chooses which of our kernels a device uses, and tries them on single operations. Only a runtime with our patches has
// the kernels, and so this part.
#pragma once

#include "core/core.h"

// `selection` is JSON. Replies with one byte if the device can run our kernels, and with none if it cannot.
ENGINE_API int32_t engine_kernels_select(const char* device, const char* selection);

// Computes the operation that the JSON describes, with the kernels of each in a list of selections. Without paged
// attention, and on the CPU, it takes upstream's form: over the pool, with a mask. Replies with floats, for each
// selection the three quartiles of its seconds and then its result. The reply is empty if the device lacks a kernel for
// any of them.
ENGINE_API int32_t engine_kernels_run(const char* device, const char* operation, const char* selections);

// MTP heads on a GPU leave the tokens from `start` up to `end` out of their drafts from now on.
ENGINE_API void engine_kernels_limit_drafts(int32_t start, int32_t end);

// Starts reading the rows of an n-gram table that these tokens will need. The first few are only their predecessors.
ENGINE_API int32_t engine_kernels_read_ahead(engine::Context* context, const int32_t* tokens, int32_t count);
