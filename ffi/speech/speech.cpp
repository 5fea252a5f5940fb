#include "speech.h"

#include <cstdio>
#include <stdexcept>

#include "core/json.h"
#include "core/log_callback.h"
#include "core/options.h"
#include "gguf_stream.h"

using namespace engine;

namespace {

// whisper.cpp counts time in hundredths of a second.
constexpr int kMillisecondsPerTick = 10;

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

// How far into its samples a call has come, and where it is to stop, in percent.
struct Progress {
    int reached = 0;
    int stop = 100;
};

void follow(whisper_full_params& params, Progress& progress) {
    params.progress_callback_user_data = params.encoder_begin_callback_user_data = &progress;
    params.progress_callback = [](whisper_context*, whisper_state*, int percent, void* data) {
        static_cast<Progress*>(data)->reached = percent;
    };
    params.encoder_begin_callback = [](whisper_context*, whisper_state*, void* data) {
        return static_cast<Progress*>(data)->reached < static_cast<Progress*>(data)->stop;
    };
    params.abort_callback = [](void*) {
        std::fputc('.', stdout);
        std::fflush(stdout);
        return false;
    };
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

int32_t engine_speech_transcribe(whisper_context* context, const float* samples, int32_t count, const char* records) {
    return guarded([&] {
        const Options options(records);
        const bool continues = options.number("continues") != 0;
        const std::string prompt = continues ? "" : options.text("prompt");
        std::string language = options.text("language");
        const bool multilingual = whisper_is_multilingual(context);
        const bool known = multilingual ? whisper_lang_id(language.c_str()) >= 0 : language == "en";
        if (!language.empty() && !known) throw std::runtime_error("the model does not know its language");
        if (continues && multilingual) language = whisper_lang_str(whisper_full_lang_id(context));

        auto params = whisper_full_default_params(WHISPER_SAMPLING_GREEDY);
        params.print_progress = false;
        params.no_context = !continues;
        params.language = !multilingual ? "en" : language.empty() ? "auto" : language.c_str();
        params.initial_prompt = prompt.empty() ? nullptr : prompt.c_str();
        options.assign("n_threads", params.n_threads);
        options.assign("translate", params.translate);
        options.assign("temperature", params.temperature);
        options.assign("token_timestamps", params.token_timestamps);
        Progress progress;
        options.assign("stop_percent", progress.stop);
        follow(params, progress);
        // whisper.cpp logs each deliberate stop as an error, so what earlier calls logged is forgotten.
        first_error.clear();
        // A failure here is the device's fault and not the recording's, so it ends the process and not just the call.
        if (whisper_full(context, params, samples, count) != 0) GGML_ABORT("%s", first_error.c_str());

        std::vector<JsonObject> segments;
        for (int index = 0; index < whisper_full_n_segments(context); ++index) {
            segments.push_back(segment_of(context, index));
        }
        reply(JsonObject()
                  .text("language", multilingual ? whisper_lang_str_full(whisper_full_lang_id(context)) : "english")
                  .number("reachedPercent", progress.reached)
                  .array("segments", segments)
                  .str());
    });
}
