#include "model.h"

#include <algorithm>
#include <cstdio>

#include "core.h"
#include "json.h"
#include "log.h"
#include "options.h"
#include "parameters.h"
#include "shared/system.h"

using namespace engine;

namespace {

ggml_backend_buffer_type_t buffer_type_named(const std::string& name) {
    std::string known;
    for (size_t index = 0; index < ggml_backend_dev_count(); ++index) {
        const auto type = ggml_backend_dev_buffer_type(ggml_backend_dev_get(index));
        if (name == ggml_backend_buft_name(type)) return type;
        known += std::string(known.empty() ? "" : ", ") + ggml_backend_buft_name(type);
    }
    throw std::runtime_error("there is no buffer type " + name + ", only " + known);
}

void place(Model& model, const Options& options) {
    for (const auto& name : options.all("device")) {
        model.devices.push_back(ggml_backend_dev_by_name(name.c_str()));
        if (model.devices.back() == nullptr) throw std::runtime_error("there is no device " + name);
    }
    model.devices.push_back(nullptr);

    model.override_patterns = options.all("override_pattern");
    const auto types = options.all("override_buffer");
    for (size_t index = 0; index < types.size(); ++index) {
        model.overrides.push_back({model.override_patterns.at(index).c_str(), buffer_type_named(types[index])});
    }
    model.overrides.push_back({nullptr, nullptr});
}

void load_adapters(Model& model, const Options& options) {
    const auto scales = options.all("adapter_scale");
    for (const auto& path : options.all("adapter")) {
        model.adapter_scales.push_back(std::strtof(scales.at(model.adapters.size()).c_str(), nullptr));
        model.adapters.push_back(llama_adapter_lora_init(model.llama.get(), path.c_str()));
        if (model.adapters.back() == nullptr) throw failure("cannot load the adapter " + path);
    }
}

// The list ends in an empty key.
std::vector<llama_model_kv_override> metadata_overrides(const Options& options) {
    const auto keys = options.all("metadata_key");
    const auto types = options.all("metadata_type");
    const auto values = options.all("metadata_value");
    std::vector<llama_model_kv_override> overrides(keys.size() + 1);
    for (size_t index = 0; index < keys.size(); ++index) {
        auto& each = overrides[index];
        const char* value = values.at(index).c_str();
        std::snprintf(each.key, sizeof(each.key), "%s", keys[index].c_str());
        if (types.at(index) == "int") {
            each.tag = LLAMA_KV_OVERRIDE_TYPE_INT;
            each.val_i64 = std::strtoll(value, nullptr, 10);
        } else if (types[index] == "float") {
            each.tag = LLAMA_KV_OVERRIDE_TYPE_FLOAT;
            each.val_f64 = std::strtod(value, nullptr);
        } else if (types[index] == "bool") {
            each.tag = LLAMA_KV_OVERRIDE_TYPE_BOOL;
            each.val_bool = values[index] == "true";
        } else {
            each.tag = LLAMA_KV_OVERRIDE_TYPE_STR;
            std::snprintf(each.val_str, sizeof(each.val_str), "%s", value);
        }
    }
    return overrides;
}

JsonObject special_tokens(const llama_vocab* vocab) {
    const std::pair<const char*, llama_token> roles[] = {
        {"bos", llama_vocab_bos(vocab)},
        {"eos", llama_vocab_eos(vocab)},
        {"sep", llama_vocab_sep(vocab)},
        {"fimPrefix", llama_vocab_fim_pre(vocab)},
        {"fimSuffix", llama_vocab_fim_suf(vocab)},
        {"fimMiddle", llama_vocab_fim_mid(vocab)},
        {"fimRepository", llama_vocab_fim_rep(vocab)},
        {"fimSeparator", llama_vocab_fim_sep(vocab)},
    };
    JsonObject special;
    for (const auto& [role, token] : roles) {
        if (token != LLAMA_TOKEN_NULL) special.number(role, token);
    }
    return special;
}

// WordPiece vocabularies always put [CLS] and [SEP] around a text, whatever their flags say. Their EOS is [SEP].
JsonObject added_tokens(const llama_vocab* vocab) {
    const bool word_piece = llama_vocab_type(vocab) == LLAMA_VOCAB_TYPE_WPM;
    return JsonObject()
        .flag("bos", word_piece || llama_vocab_get_add_bos(vocab))
        .flag("eos", llama_vocab_get_add_eos(vocab))
        .flag("sep", word_piece ? !llama_vocab_get_add_eos(vocab) : llama_vocab_get_add_sep(vocab));
}

// Zeros unless the model has an expert cache, which only a llama.cpp with our patch can give it.
JsonObject expert_cache_size(const llama_model* model) {
    using Ask = bool (*)(const llama_model*, int64_t*, int64_t*);
    const auto ask = reinterpret_cast<Ask>(find_in_llama("engine_expert_cache_size"));
    int64_t per_layer = 0, bytes = 0;
    if (ask != nullptr) ask(model, &per_layer, &bytes);
    return JsonObject().number("expertsPerLayer", per_layer).number("bytes", bytes);
}

}  // namespace

int32_t engine_model_load(const char* records) {
    return guarded([&] {
        const Options options(records);
        auto model = std::make_unique<Model>();
        clear_logged_errors();
        llama_backend_init();
        place(*model, options);

        Parameters parameters(llama_model_default_params, options);
        auto& params = parameters.ours;
        params.devices = model->devices.data();
        params.tensor_buft_overrides = model->overrides.data();
        const auto metadata = metadata_overrides(options);
        params.kv_overrides = metadata.data();
        params.progress_callback = [](float, void*) { return true; };
        options.assign("n_gpu_layers", params.n_gpu_layers);
        options.assign("vocab_only", params.vocab_only);
        options.assign("split_mode", params.split_mode);
        for (const auto& share : options.all("tensor_split")) model->shares.push_back(std::stof(share));
        model->shares.resize(std::max(model->shares.size(), llama_max_devices()));
        params.tensor_split = model->shares.data();
        ASSIGN_IF_PRESENT(options, params, load_mode);
        ASSIGN_IF_PRESENT(options, params, lazy_mode);
        ASSIGN_IF_PRESENT(options, params, use_mmap);
        ASSIGN_IF_PRESENT(options, params, use_mlock);
        ASSIGN_IF_PRESENT(options, params, no_alloc);
        ASSIGN_IF_PRESENT(options, params, load_mtp);

        model->llama.reset(parameters.pass_to(llama_model_load_from_file, options.text("path").c_str()));
        if (!model->llama) throw failure("cannot load " + options.text("path"));
        load_adapters(*model, options);
        reply_pointer(model.release());
    });
}

void engine_model_free(Model* model) { delete model; }

int32_t engine_model_facts(Model* model) {
    return guarded([&] {
        const llama_model* llama = model->llama.get();
        const bool recurrent = llama_model_is_recurrent(llama) || llama_model_is_hybrid(llama);
        const auto templates = JsonObject()
                                   .text("chat", llama_model_chat_template(llama, nullptr))
                                   .text("toolUse", llama_model_chat_template(llama, "tool_use"))
                                   .text("rerank", llama_model_chat_template(llama, "rerank"));
        reply(JsonObject()
                  .number("vocabularySize", llama_vocab_n_tokens(model->vocab()))
                  .number("trainedContext", llama_model_n_ctx_train(llama))
                  .number("width", llama_model_n_embd(llama))
                  .number("embeddingSize", llama_model_n_embd_out(llama))
                  .number("slidingWindow", llama_model_n_swa(llama))
                  .flag("recurrent", recurrent)
                  .flag("autoregressive", !llama_model_has_encoder(llama) && !llama_model_is_diffusion(llama))
                  .object("expertCache", expert_cache_size(llama))
                  .object("templates", templates)
                  .object("special", special_tokens(model->vocab()))
                  .object("adds", added_tokens(model->vocab()))
                  .str());
    });
}
