// Speech to text, through whisper.cpp. Its source is compiled into this part, on the runtime's own ggml.
#pragma once

#include "shared/reply.h"

struct whisper_context;

// Replies with a whisper_context, which lasts as long as the process.
ENGINE_API int32_t engine_speech_load(const char* options);
// Replies with JSON. Each token's bytes are in hexadecimal, since a character can span several.
ENGINE_API int32_t engine_speech_transcribe(whisper_context* context, const uint8_t* file, int32_t length,
                                            const char* options);
