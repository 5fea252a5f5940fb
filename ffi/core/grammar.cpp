#include "grammar.h"

#include "core.h"
#include "log.h"
#include "model.h"

using namespace engine;

SamplerHandle engine::compile_grammar(const llama_vocab* vocab, const Options& options) {
    SamplerHandle grammar(nullptr, llama_sampler_free);
    if (!options.has("grammar")) return grammar;
    const std::string source = options.text("grammar");
    if (source.find('\0') != std::string::npos) throw std::runtime_error("the grammar holds a NUL: write it as \\x00");

    clear_logged_errors();
    if (options.number("grammar_lazy")) {
        const auto patterns = options.all("trigger_pattern");
        const auto tokens = Options::integers(options.text("trigger_tokens"));
        std::vector<const char*> pointers;
        for (const auto& pattern : patterns) pointers.push_back(pattern.c_str());
        grammar.reset(llama_sampler_init_grammar_lazy_patterns(vocab, source.c_str(), "root", pointers.data(),
                                                               pointers.size(), tokens.data(), tokens.size()));
    } else {
        grammar.reset(llama_sampler_init_grammar(vocab, source.c_str(), "root"));
    }
    if (!grammar) throw failure("the grammar does not parse");
    for (const llama_token token : Options::integers(options.text("grammar_prefill"))) {
        llama_sampler_accept(grammar.get(), token);
    }
    return grammar;
}

int32_t engine_grammar_check(Model* model, const char* options) {
    return guarded([&] { compile_grammar(model->vocab(), Options(options)); });
}
