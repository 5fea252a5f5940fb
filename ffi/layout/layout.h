#pragma once

#include "shared/reply.h"

// Replies with the bytes of llama.cpp's default parameters. Where two builds' differ, so may the layout of those
// structures, and a bridge that was compiled for one must not be used with the other.
ENGINE_API int32_t engine_layout();

// Shows where a core that was compiled for this llama.cpp puts each parameter. It has the core at `path` load a model
// or, with `for_context`, create a context, and catches the call before it reaches llama.cpp. Replies with 1,024 bytes
// that start with llama.cpp's defaults, and 1,024 that start with the parameters that the core passed.
ENGINE_API int32_t engine_passed_parameters(const char* path, int32_t for_context, const char* options);
