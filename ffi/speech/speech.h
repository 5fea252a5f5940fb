// Speech to text, through whisper.cpp. Its source is compiled into this part, on the runtime's own ggml.
#pragma once

#include "shared/reply.h"

struct Recording;
struct whisper_context;

// Replies with a whisper_context, which lasts as long as the process.
ENGINE_API int32_t engine_speech_load(const char* options);

// Replies with the whole seconds of a WAV, MP3 or FLAC file, as text. It decodes only what states no reliable length.
ENGINE_API int32_t engine_speech_measure(const uint8_t* file, int32_t length);
// Replies with a Recording of such a file.
ENGINE_API int32_t engine_speech_open(const uint8_t* file, int32_t length);
// Replies with its next samples, in one channel at Whisper's rate, and with none at its end.
ENGINE_API int32_t engine_speech_read(Recording* recording);
ENGINE_API void engine_speech_close(Recording* recording);
// Replies with interleaved channels as one.
ENGINE_API int32_t engine_speech_mix(const float* samples, int32_t frames, int32_t channels);

// Replies with the English name of a language's code, or fails if the model does not know it. Without a code it is
// English.
ENGINE_API int32_t engine_speech_language(whisper_context* context, const char* code);

// Transcribes the first window of some samples.
// Replies with JSON. Each token's bytes are in hexadecimal, since a character can span several. After each pass of the
// encoder or the decoder it writes a byte to standard output, by which the parent tells a slow call from a hung one.
ENGINE_API int32_t engine_speech_transcribe(whisper_context* context, const float* samples, int32_t count,
                                            const char* options);
