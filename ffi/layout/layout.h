#pragma once

#include "shared/reply.h"

// Replies with the bytes of llama.cpp's default parameters. Where two builds' differ, so may the layout of those
// structures, and a bridge that was compiled for one must not be used with the other.
ENGINE_API int32_t engine_layout();
