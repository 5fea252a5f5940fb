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
#include <algorithm>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "miniaudio/miniaudio.h"

namespace engine {

// Mixes interleaved channels into one. A channel in opposite phase, which would cancel the others, is inverted.
inline std::vector<float> mix_channels(const float* samples, size_t frames, size_t channels) {
    std::vector<float> mix(frames);
    for (size_t channel = 0; channel < channels; ++channel) {
        double together = 0;
        double apart = 0;
        for (size_t frame = 0; frame < frames; ++frame) {
            const double sample = samples[frame * channels + channel] / channels;
            together += (mix[frame] + sample) * (mix[frame] + sample);
            apart += mix[frame] * mix[frame] + sample * sample;
        }
        const float weight = (together < apart / 2 ? -1.0f : 1.0f) / channels;
        for (size_t frame = 0; frame < frames; ++frame) mix[frame] += weight * samples[frame * channels + channel];
    }
    return mix;
}

// Some samples as a file has them.
struct AudioBlock {
    std::vector<float> samples;
    uint32_t channels = 0;
    uint32_t rate = 0;
};

// The audio of a WAV, MP3 or FLAC file, or of several WAV or MP3 files that were joined end to end.
class AudioFile {
  public:
    AudioFile(const uint8_t* file, size_t length) : bytes_(reinterpret_cast<const char*>(file), length) {
        skip_tags();
        is_mp3_ = !is_wav(at_) && !has(at_, "fLaC");
        if (!is_mp3_) open();
        if (is_mp3_ && (next_frame_ = mp3_frame()).samples.empty()) throw std::runtime_error("it is damaged");
    }
    AudioFile(const AudioFile&) = delete;

    // The next second or so, and no samples at the end.
    AudioBlock read() {
        if (is_mp3_) return read_mp3();
        for (;; open()) {
            AudioBlock block{{}, decoder_->outputChannels, decoder_->outputSampleRate};
            block.samples.resize(kBlockFrames * block.channels);
            ma_uint64 frames = 0;
            ma_decoder_read_pcm_frames(decoder_.get(), block.samples.data(), kBlockFrames, &frames);
            block.samples.resize(frames * block.channels);
            if (frames > 0 || !is_wav(at_)) return block;
        }
    }

    // Uses the file up to find its length. It decodes only what states no reliable length.
    double seconds() {
        if (has(0, "fLaC")) {
            // A FLAC file that was written to a pipe states 0.
            ma_uint64 frames = 0;
            ma_decoder_get_length_in_pcm_frames(decoder_.get(), &frames);
            if (frames > 0) return static_cast<double>(frames) / decoder_->outputSampleRate;
        }
        measuring_ = true;
        double seconds = 0;
        for (AudioBlock block; !(block = read()).samples.empty();) {
            seconds += static_cast<double>(block.samples.size()) / block.channels / block.rate;
        }
        return seconds;
    }

  private:
    static constexpr size_t kBlockFrames = 1 << 15;

    bool has(size_t at, std::string_view text) const {
        return at < bytes_.size() && bytes_.compare(at, text.size(), text) == 0;
    }
    bool is_wav(size_t at) const { return has(at, "RIFF") || has(at, "RF64"); }

    uint64_t number_at(size_t at, size_t width) const {
        uint64_t number = 0;
        bytes_.copy(reinterpret_cast<char*>(&number), width, at);
        return number;
    }

    // An ID3 tag can hold a picture, whose bytes could pass for MP3 frames. Its length has seven bits a byte.
    void skip_tags() {
        while (has(at_, "ID3") && at_ + 10 <= bytes_.size()) {
            size_t length = 0;
            for (size_t index = 6; index < 10; ++index) length = length << 7 | (bytes_[at_ + index] & 0x7F);
            at_ = std::min(bytes_.size(), at_ + 10 + length);
        }
    }

    // Opens the WAV or FLAC file that starts at the current place, and moves to its end.
    void open() {
        const size_t start = at_;
        at_ = is_wav(start) ? finish_wav(start) : bytes_.size();
        const auto config = ma_decoder_config_init(ma_format_f32, 0, 0);
        auto opened = std::make_unique<ma_decoder>();
        if (ma_decoder_init_memory(&bytes_[start], at_ - start, &config, opened.get()) != MA_SUCCESS)
            throw std::runtime_error("it is damaged");
        decoder_.reset(opened.release());
    }

    // Whether a WAV file's samples can end here: before another chunk or file, a tag, or the end.
    bool ends_samples(size_t at) const {
        if (at + 8 > bytes_.size() || is_wav(at) || has(at, "ID3") || has(at, "TAG")) return true;
        const auto printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
        return std::all_of(&bytes_[at], &bytes_[at + 4], printable) && at + 8 + number_at(at + 4, 4) <= bytes_.size();
    }

    // A recorder that was cut off, or that wrote to a pipe, leaves a wrong length in the header. This corrects it in
    // the WAV file at `start`, and returns where that file ends.
    size_t finish_wav(size_t start) {
        for (size_t at = start + 12; at + 8 <= bytes_.size();) {
            if (!has(at, "data")) {
                at += 8 + (number_at(at + 4, 4) + 1) / 2 * 2;
                continue;
            }
            // RF64 keeps its lengths in its first chunk.
            const bool wide = has(start + 12, "ds64") && start + 36 <= at;
            const size_t field = wide ? start + 28 : at + 4;
            const size_t width = wide ? 8 : 4;
            const uint64_t rest = bytes_.size() - at - 8;
            const uint64_t stated = number_at(field, width);
            if (stated <= rest && (ends_samples(at + 8 + stated) || ends_samples(at + 8 + stated + stated % 2))) {
                const size_t end = std::max<size_t>(at + 8 + stated, start + 8 + number_at(start + 4, 4));
                return is_wav(end) ? end : bytes_.size();
            }
            const uint64_t whole = bytes_.size() - start - 8;
            bytes_.replace(field, width, reinterpret_cast<const char*>(&rest), width);
            bytes_.replace(wide ? start + 20 : start + 4, width, reinterpret_cast<const char*>(&whole), width);
            break;
        }
        return bytes_.size();
    }

    AudioBlock read_mp3() {
        AudioBlock block{{}, next_frame_.channels, next_frame_.rate};
        while (block.samples.size() < kBlockFrames * block.channels && next_frame_.channels == block.channels &&
               next_frame_.rate == block.rate) {
            block.samples.insert(block.samples.end(), next_frame_.samples.begin(), next_frame_.samples.end());
            next_frame_ = mp3_frame();
        }
        return block;
    }

    // miniaudio's own reader stops at the length that the first frame states, and keeps to that frame's rate.
    AudioBlock mp3_frame() {
        for (skip_tags(); at_ < bytes_.size(); skip_tags()) {
            ma_int16 samples[MA_DR_MP3_MAX_SAMPLES_PER_FRAME] = {};
            ma_dr_mp3dec_frame_info info{};
            const auto* rest = reinterpret_cast<const uint8_t*>(&bytes_[at_]);
            const int frames =
                ma_dr_mp3dec_decode_frame(&mp3_, rest, bytes_.size() - at_, measuring_ ? nullptr : samples, &info);
            at_ = info.frame_bytes > 0 ? at_ + info.frame_bytes : bytes_.size();
            if (frames == 0) continue;
            AudioBlock frame{std::vector<float>(frames * info.channels), uint32_t(info.channels),
                             uint32_t(info.sample_rate)};
            if (!measuring_)
                ma_pcm_s16_to_f32(frame.samples.data(), samples, frame.samples.size(), ma_dither_mode_none);
            return frame;
        }
        return {};
    }

    struct Close {
        void operator()(ma_decoder* decoder) const { ma_decoder_uninit(decoder), delete decoder; }
    };

    std::string bytes_;
    size_t at_ = 0;
    bool is_mp3_ = false;
    bool measuring_ = false;
    std::unique_ptr<ma_decoder, Close> decoder_;
    ma_dr_mp3dec mp3_{};
    AudioBlock next_frame_;
};

// A file's audio in one channel, at a given rate.
class MonoAudio {
  public:
    MonoAudio(const uint8_t* file, size_t length, uint32_t rate) : file_(file, length), rate_(rate) {}
    ~MonoAudio() {
        if (given_rate_ != 0) ma_resampler_uninit(&resampler_, nullptr);
    }

    // The next samples, and none at the end.
    std::vector<float> read() {
        for (AudioBlock block; !(block = file_.read()).samples.empty();) {
            auto mix = mix_channels(block.samples.data(), block.samples.size() / block.channels, block.channels);
            if (block.rate != rate_) mix = resample(mix, block.rate);
            if (!mix.empty()) return mix;
        }
        return {};
    }

  private:
    // At a rate of a few hertz, one block would take gigabytes.
    static constexpr uint32_t kLeastRate = 100;

    std::vector<float> resample(const std::vector<float>& given, uint32_t rate) {
        if (rate != given_rate_) {
            if (std::exchange(given_rate_, 0) != 0) ma_resampler_uninit(&resampler_, nullptr);
            auto config = ma_resampler_config_init(ma_format_f32, 1, rate, rate_, ma_resample_algorithm_linear);
            config.linear.lpfOrder = MA_MAX_FILTER_ORDER;
            if (rate < kLeastRate || ma_resampler_init(&config, nullptr, &resampler_) != MA_SUCCESS)
                throw std::runtime_error("it is damaged");
            given_rate_ = rate;
        }
        ma_uint64 taken = given.size();
        ma_uint64 made = (taken + 1) * rate_ / rate + 2;
        std::vector<float> samples(made);
        ma_resampler_process_pcm_frames(&resampler_, given.data(), &taken, samples.data(), &made);
        samples.resize(made);
        return samples;
    }

    AudioFile file_;
    const uint32_t rate_;
    uint32_t given_rate_ = 0;
    ma_resampler resampler_;
};

// All the samples of a file, in one channel. A small file can hold hours of silence, hence the limit.
inline std::vector<float> decode_audio(const uint8_t* file, size_t length, uint32_t rate, size_t most_minutes) {
    MonoAudio audio(file, length, rate);
    std::vector<float> samples;
    for (std::vector<float> more; !(more = audio.read()).empty();) {
        samples.insert(samples.end(), more.begin(), more.end());
        if (samples.size() > most_minutes * 60 * rate) {
            throw std::runtime_error("it is longer than " + std::to_string(most_minutes) + " minutes");
        }
    }
    if (samples.size() < rate / 10) throw std::runtime_error("it is shorter than a tenth of a second");
    return samples;
}

}  // namespace engine
