// Decodes audio. It holds miniaudio's code, so a part includes it in one file only.
#pragma once

#define MINIAUDIO_IMPLEMENTATION
#define MA_API static
#define MA_NO_DEVICE_IO
#define MA_NO_ENCODING
#define MA_NO_ENGINE
#define MA_NO_GENERATION
#define MA_NO_NODE_GRAPH
#define MA_NO_RESOURCE_MANAGER
#define MA_NO_THREADING
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "miniaudio/miniaudio.h"

namespace engine {

// The samples of a WAV, MP3 or FLAC file, in one channel. A small file can hold hours of silence, hence the limit.
inline std::vector<float> decode_audio(const uint8_t* file, size_t length, uint32_t rate, size_t most_minutes) {
    auto config = ma_decoder_config_init(ma_format_f32, 1, rate);
    config.resampling.linear.lpfOrder = MA_MAX_FILTER_ORDER;
    ma_decoder decoder;
    if (ma_decoder_init_memory(file, length, &config, &decoder) != MA_SUCCESS)
        throw std::runtime_error("it is damaged");
    const std::unique_ptr<ma_decoder, ma_result (*)(ma_decoder*)> open(&decoder, ma_decoder_uninit);

    std::vector<float> samples;
    for (ma_uint64 read = rate; read > 0;) {
        const size_t known = samples.size();
        if (known > most_minutes * 60 * rate) {
            throw std::runtime_error("it is longer than " + std::to_string(most_minutes) + " minutes");
        }
        samples.resize(known + rate);
        ma_decoder_read_pcm_frames(&decoder, samples.data() + known, rate, &read);
        samples.resize(known + read);
    }
    if (samples.size() < rate / 10) throw std::runtime_error("it is shorter than a tenth of a second");
    return samples;
}

}  // namespace engine
