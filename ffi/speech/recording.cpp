#include "speech.h"
#include "vision/audio.h"
#include "whisper.h"

using namespace engine;

struct Recording : MonoAudio {
    using MonoAudio::MonoAudio;
};

int32_t engine_speech_measure(const uint8_t* file, int32_t length) {
    return guarded([&] { reply(std::to_string(static_cast<int64_t>(AudioFile(file, length).seconds()))); });
}

int32_t engine_speech_open(const uint8_t* file, int32_t length) {
    return guarded([&] { reply_pointer(new Recording(file, length, WHISPER_SAMPLE_RATE)); });
}

int32_t engine_speech_read(Recording* recording) {
    return guarded([&] { reply(recording->read()); });
}

void engine_speech_close(Recording* recording) { delete recording; }

int32_t engine_speech_mix(const float* samples, int32_t frames, int32_t channels) {
    return guarded([&] { reply(mix_channels(samples, frames, channels)); });
}
