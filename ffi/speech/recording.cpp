#include <cstring>

#include "speech.h"
#include "vision/audio.h"
#include "whisper.h"

using namespace engine;

// A decoder, and the file that it reads. A rate of 0 leaves the samples as the file has them.
struct Recording {
    Recording(const uint8_t* file, int32_t length, uint32_t rate) : bytes(file, file + length) {
        auto config = ma_decoder_config_init(ma_format_f32, 1, rate);
        config.resampling.linear.lpfOrder = MA_MAX_FILTER_ORDER;
        if (ma_decoder_init_memory(bytes.data(), bytes.size(), &config, &decoder) != MA_SUCCESS)
            throw std::runtime_error("it is damaged");
    }
    Recording(const Recording&) = delete;
    ~Recording() { ma_decoder_uninit(&decoder); }

    std::vector<float> read(size_t count) {
        std::vector<float> samples(count);
        ma_uint64 got = 0;
        ma_decoder_read_pcm_frames(&decoder, samples.data(), count, &got);
        samples.resize(got);
        return samples;
    }

    const std::vector<uint8_t> bytes;
    ma_decoder decoder;
};

int32_t engine_speech_measure(const uint8_t* file, int32_t length) {
    return guarded([&] {
        Recording recording(file, length, 0);
        ma_uint64 frames = 0;
        // A WAV file that was written to a pipe states the greatest possible length, and such a FLAC file states none.
        if (std::memcmp(file, "RIFF", 4) != 0) ma_decoder_get_length_in_pcm_frames(&recording.decoder, &frames);
        if (frames == 0) {
            while (const size_t got = recording.read(1 << 16).size()) frames += got;
        }
        reply(std::to_string(frames / recording.decoder.outputSampleRate));
    });
}

int32_t engine_speech_open(const uint8_t* file, int32_t length) {
    return guarded([&] { reply_pointer(new Recording(file, length, WHISPER_SAMPLE_RATE)); });
}

int32_t engine_speech_read(Recording* recording, int32_t count) {
    return guarded([&] { reply(recording->read(count)); });
}

void engine_speech_close(Recording* recording) { delete recording; }
