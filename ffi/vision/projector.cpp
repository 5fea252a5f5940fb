#include "projector.h"

#include <cstdlib>
#include <utility>

#include "core/json.h"
#include "core/log_callback.h"
#include "core/model.h"
#include "core/options.h"
#include "mtmd-helper.h"
#include "vision.h"

using namespace engine;

namespace {

mtmd_context_params read_params(const Options& options) {
    mtmd_helper_log_set(on_log, nullptr);
    auto params = mtmd_context_params_default();
    params.use_gpu = options.has("device");
    if (params.use_gpu) params.device = ggml_backend_dev_by_name(options.text("device").c_str());
    params.print_timings = false;
    options.assign("n_threads", params.n_threads);
    options.assign("flash_attn_type", params.flash_attn_type);
    return params;
}

// Leaves out the first `skipped` tokens of a text.
void reply_chunk(const Projector& projector, const mtmd_input_chunk* chunk, int32_t skipped) {
    const int32_t cells = mtmd_input_chunk_get_n_tokens(chunk) - skipped;
    if (mtmd_input_chunk_get_type(chunk) == MTMD_INPUT_CHUNK_TYPE_TEXT) {
        size_t count = 0;
        const llama_token* tokens = mtmd_input_chunk_get_tokens_text(chunk, &count);
        reply(std::vector<int32_t>{-1, cells});
        reply(tokens + skipped, cells);
    } else {
        reply(std::vector<int32_t>{std::atoi(mtmd_input_chunk_get_id(chunk)), cells, mtmd_input_chunk_get_n_pos(chunk),
                                   mtmd_decode_use_non_causal(projector.mtmd.get(), chunk)});
    }
}

}  // namespace

std::runtime_error engine::vision_failure(const std::string& what) {
    std::string cause = std::exchange(first_error, "");
    cause = cause.substr(0, cause.find('\n'));
    // Lines start with the name of the function that logged them, and often with "error".
    while (cause.find(": ") < cause.find(' ')) cause.erase(0, cause.find(": ") + 2);
    return std::runtime_error(cause.empty() ? what : what + ": " + cause);
}

mtmd::bitmap_ptr Projector::decode(const std::vector<uint8_t>& file) {
    if (const std::lock_guard lock(measured.mutex); measured.bitmap && measured.file == file) {
        measured.file = {};
        return std::move(measured.bitmap);
    }
    const bool audio = is_audio(file.data(), file.size());
    return audio ? decode_sound(*this, file.data(), file.size()) : decode_image(file.data(), file.size());
}

std::vector<mtmd_input_part> engine::filler_for(int32_t cells) {
    // A letter is one token in DeepSeek V4's vocabulary. For other models the number of tokens does not matter.
    static const mtmd_input_text letter{"x", 1, false, false};
    return std::vector<mtmd_input_part>(cells & 3, {&letter, nullptr});
}

int32_t Projector::count_cells(const std::vector<mtmd_input_part>& parts) const {
    return parts.empty() ? 0 : mtmd_helper_get_n_tokens(tokenize(parts).get());
}

mtmd::input_chunks_ptr Projector::tokenize(const std::vector<mtmd_input_part>& parts) const {
    std::vector<const mtmd_input_part*> pointers;
    for (const auto& part : parts) pointers.push_back(&part);
    mtmd::input_chunks_ptr chunks(mtmd_input_chunks_init());
    if (mtmd_tokenize_from_parts(mtmd.get(), chunks.get(), pointers.data(), pointers.size(), false) != 0) {
        throw vision_failure("the projector cannot take an image of this shape");
    }
    return chunks;
}

int32_t engine_projector_inspect(const char* records) {
    return guarded([&] {
        const Options options(records);
        const auto usage = mtmd_get_memory_usage(options.text("path").c_str(), read_params(options));
        if (usage.backend_mem_usage.empty()) throw vision_failure("cannot load " + options.text("path"));
        JsonObject bytes;
        for (const auto& [device, size] : usage.backend_mem_usage) {
            bytes.number(device == nullptr ? "CPU" : ggml_backend_dev_name(device), size);
        }
        reply(JsonObject()
                  .object("bytes", bytes)
                  .flag("whole", usage.use_non_causal)
                  .number("mostCells", usage.image_max_tokens)
                  .str());
    });
}

int32_t engine_projector_open(Model* model, const char* records) {
    return guarded([&] {
        const Options options(records);
        const std::string path = options.text("path");
        const auto params = read_params(options);
        auto projector = std::make_unique<Projector>();
        projector->mtmd.reset(mtmd_init_from_file(path.c_str(), model->llama.get(), params));
        if (!projector->mtmd) throw vision_failure("cannot load " + path);
        projector->width = llama_model_n_embd_inp(model->llama.get());
        projector->on_cpu = !params.use_gpu;
        reply_pointer(projector.release());
    });
}

int32_t engine_image_measure(Projector* projector, const uint8_t* file, int32_t length) {
    return guarded([&] {
        std::vector<uint8_t> bytes(file, file + length);
        auto bitmap = projector->decode(bytes);
        const bool audio = mtmd_bitmap_is_audio(bitmap.get());
        reply(std::vector<uint32_t>{mtmd_bitmap_get_nx(bitmap.get()), audio ? 0 : mtmd_bitmap_get_ny(bitmap.get())});
        const std::lock_guard lock(projector->measured.mutex);
        projector->measured.file = std::move(bytes);
        projector->measured.bitmap = std::move(bitmap);
    });
}

int32_t engine_projector_lay_out(Projector* projector, const char* records) {
    return guarded([&] {
        const Options options(records);
        const auto given = options.all("part");
        std::vector<mtmd_input_text> texts(given.size());
        std::vector<mtmd::bitmap_ptr> outlines(given.size());
        std::vector<mtmd_input_part> parts = filler_for(options.number("start"));
        const int32_t filler = projector->count_cells(parts);
        for (size_t index = 0; index < given.size(); ++index) {
            const std::string& part = given[index];
            if (part[0] == 'i') {
                // A bitmap without pixels is cut into the same tiles, at no cost.
                const auto size = Options::integers(part.substr(1));
                outlines[index].reset(size.at(1) == 0 ? mtmd_bitmap_init_from_audio(size[0], nullptr)
                                                      : mtmd_bitmap_init(size[0], size[1], nullptr));
                mtmd_bitmap_set_id(outlines[index].get(), std::to_string(index).c_str());
                parts.push_back({nullptr, outlines[index].get()});
            } else {
                texts[index] = {part.data() + 1, part.size() - 1, false, part[0] == 's'};
                parts.push_back({&texts[index], nullptr});
            }
        }
        const auto chunks = projector->tokenize(parts);
        for (size_t index = 0; index < mtmd_input_chunks_size(chunks.get()); ++index) {
            reply_chunk(*projector, mtmd_input_chunks_get(chunks.get(), index), index == 0 ? filler : 0);
        }
    });
}
