#include "speech.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "core/json.h"
#include "core/log_callback.h"
#include "core/options.h"
#include "gguf_stream.h"

using namespace engine;

namespace {

// whisper.cpp counts time in hundredths of a second.
constexpr int kMillisecondsPerTick = 10;

// The server's watchdog counts any output of this process as progress. Each write wakes the server, and a GPU finishes
// a pass every few milliseconds, so this writes at most ten times a second.
void show_progress() {
    static std::chrono::steady_clock::time_point shown;
    const auto now = std::chrono::steady_clock::now();
    if (now - shown < std::chrono::milliseconds(100)) return;
    shown = now;
    std::fputc('.', stdout);
    std::fflush(stdout);
}

std::string hexadecimal(const char* text) {
    std::string digits;
    for (char pair[3]; *text != '\0'; digits += pair) std::snprintf(pair, 3, "%02x", static_cast<uint8_t>(*text++));
    return digits;
}

JsonObject segment_of(whisper_context* context, int segment) {
    std::vector<JsonObject> tokens;
    for (int index = 0; index < whisper_full_n_tokens(context, segment); ++index) {
        const auto token = whisper_full_get_token_data(context, segment, index);
        if (token.id >= whisper_token_eot(context)) continue;
        tokens.push_back(JsonObject()
                             .number("id", token.id)
                             .text("bytes", hexadecimal(whisper_token_to_str(context, token.id)).c_str())
                             .number("start", token.t0 * kMillisecondsPerTick)
                             .number("end", token.t1 * kMillisecondsPerTick)
                             .real("logprob", token.plog));
    }
    return JsonObject()
        .number("start", whisper_full_get_segment_t0(context, segment) * kMillisecondsPerTick)
        .number("end", whisper_full_get_segment_t1(context, segment) * kMillisecondsPerTick)
        .real("silence", whisper_full_get_segment_no_speech_prob(context, segment))
        .array("tokens", tokens);
}

// Follows one call of whisper_full through its callbacks, and stops it after its first window.
struct Window {
    whisper_context* context;
    int threads;
    // The language that the call was started with, and whether that is only a guess.
    int language;
    bool guessed;

    int reached_percent = 0;
    bool started = false;
    bool stopped = false;
    bool encoding = false;
    bool guessed_wrong = false;

    // Whisper gives the language, and the probability that nobody speaks, at the token that starts a transcript.
    // whisper.cpp does not compute that token's logits for the latter, and reads whatever an earlier pass left in their
    // place. So that pass is made here, right after the encoder's.
    void read_start() {
        const whisper_token start = whisper_token_sot(context);
        if (whisper_decode(context, &start, 1, 0, threads) != 0) GGML_ABORT("%s", first_error.c_str());
        if (!guessed) return;
        // Of the languages that whisper.cpp names, older models lack the last.
        const float* logits = whisper_get_logits(context);
        const float* first = logits + whisper_token_lang(context, 0);
        const int likeliest = std::max_element(first, logits + whisper_token_translate(context)) - first;
        guessed_wrong = std::exchange(language, likeliest) != likeliest;
    }

    void follow(whisper_full_params& params) {
        params.progress_callback_user_data = params.encoder_begin_callback_user_data = this;
        params.abort_callback_user_data = this;
        params.progress_callback = [](whisper_context*, whisper_state*, int percent, void* data) {
            static_cast<Window*>(data)->reached_percent = percent;
        };
        params.encoder_begin_callback = [](whisper_context*, whisper_state*, void* data) {
            auto& window = *static_cast<Window*>(data);
            window.stopped = std::exchange(window.started, true);
            return window.encoding = !window.stopped;
        };
        // This is called after each pass of the encoder or the decoder.
        params.abort_callback = [](void* data) {
            auto& window = *static_cast<Window*>(data);
            show_progress();
            if (std::exchange(window.encoding, false)) window.read_start();
            return window.guessed_wrong;
        };
    }
};

// Transcribes one window. whisper.cpp's own detection of the language costs a second pass of the encoder, so a guess is
// checked instead, and only a wrong one costs that.
int transcribe_window(Window window, whisper_full_params params, const float* samples, int count) {
    params.language = whisper_lang_str(window.language);
    window.follow(params);
    // whisper.cpp logs each deliberate stop as an error, so what earlier calls logged is forgotten.
    first_error.clear();
    const int status = whisper_full(window.context, params, samples, count);
    // Without samples, whisper.cpp keeps the spectrogram that it has.
    if (window.guessed_wrong) {
        return transcribe_window({window.context, window.threads, window.language, false}, params, nullptr, 0);
    }
    // A failure here is the device's fault and not the recording's, so it ends the process and not just the call.
    if (status != 0) GGML_ABORT("%s", first_error.c_str());
    return window.stopped ? window.reached_percent : 100;
}

}  // namespace

int32_t engine_speech_load(const char* records) {
    return guarded([&] {
        const Options options(records);
        const std::string path = options.text("path");
        whisper_log_set(on_log, nullptr);
        auto params = whisper_context_default_params();
        params.use_gpu = options.has("gpu_device");
        options.assign("gpu_device", params.gpu_device);
        whisper_context* context = load_whisper_gguf(path, params);
        if (context == nullptr) throw std::runtime_error(first_error.substr(0, first_error.find('\n')));
        reply_pointer(context);
    });
}

int32_t engine_speech_language(whisper_context* context, const char* code) {
    return guarded([&] {
        const int language = whisper_lang_id(code);
        if (language < 0 || (language > 0 && !whisper_is_multilingual(context)))
            throw std::runtime_error("the model does not know its language");
        reply(std::string(whisper_lang_str_full(language)));
    });
}

int32_t engine_speech_transcribe(whisper_context* context, const float* samples, int32_t count, const char* records) {
    return guarded([&] {
        const Options options(records);
        const bool continues = options.number("continues") != 0;
        const std::string prompt = continues ? "" : options.text("prompt");
        const std::string named = options.text("language");
        const bool multilingual = whisper_is_multilingual(context);

        auto params = whisper_full_default_params(WHISPER_SAMPLING_GREEDY);
        params.print_progress = false;
        // As in whisper.cpp, a short rest goes without the earlier text, which Whisper would tend to repeat.
        params.no_context = !continues || count < 5 * WHISPER_SAMPLE_RATE;
        // As in OpenAI's Whisper, brackets and the like are suppressed, or a pause would be written as [BLANK_AUDIO].
        params.suppress_nst = true;
        params.initial_prompt = prompt.empty() ? nullptr : prompt.c_str();
        options.assign("n_threads", params.n_threads);
        options.assign("translate", params.translate);
        options.assign("temperature", params.temperature);
        options.assign("token_timestamps", params.token_timestamps);
        // The guess for a new recording is the language of the one before.
        const int language = named.empty() ? whisper_full_lang_id(context) : whisper_lang_id(named.c_str());
        const bool guessed = multilingual && named.empty() && !continues;
        const int reached = transcribe_window({context, params.n_threads, language, guessed}, params, samples, count);

        std::vector<JsonObject> segments;
        for (int index = 0; index < whisper_full_n_segments(context); ++index) {
            segments.push_back(segment_of(context, index));
        }
        reply(JsonObject()
                  .text("language", multilingual ? whisper_lang_str_full(whisper_full_lang_id(context)) : "english")
                  .number("reachedPercent", reached)
                  .array("segments", segments)
                  .str());
    });
}
