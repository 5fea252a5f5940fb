#include "grammar.h"

#include <cmath>

#include "core.h"
#include "guidance.h"
#include "log.h"
#include "model.h"
#include "tool_input.h"

using namespace engine;

namespace {

using Grammars = std::vector<std::unique_ptr<Grammar>>;

// A grammar in GBNF, which llama.cpp follows.
class Gbnf : public Grammar {
  public:
    explicit Gbnf(llama_sampler* sampler) : sampler_(sampler, llama_sampler_free) {
        if (!sampler_) throw failure("the grammar does not parse");
    }

    bool allows(llama_token token) override {
        Candidates one{{token, 0, 0}};
        narrow(one);
        return !one.empty();
    }

    void narrow(Candidates& candidates) override {
        llama_token_data_array array{candidates.data(), candidates.size(), -1, false};
        llama_sampler_apply(sampler_.get(), &array);
        keep_if(candidates, [](const llama_token_data& each) { return each.logit != -INFINITY; });
    }

    void accept(llama_token token) override { llama_sampler_accept(sampler_.get(), token); }

    void look_ahead(const std::function<void(Grammar&)>& visit) override {
        Gbnf copy(llama_sampler_clone(sampler_.get()));
        visit(copy);
    }

  private:
    SamplerHandle sampler_;
};

// A grammar in Lark, which llguidance follows.
class Lark : public Grammar {
  public:
    Lark(const llama_vocab* vocab, Matcher matcher) : vocab_(vocab), matcher_(std::move(matcher)) {}

    bool allows(llama_token token) override {
        if (llama_vocab_is_eog(vocab_, token)) return matcher_.is_complete();
        // llguidance has no text for these two kinds of token, and would allow them anywhere.
        const std::string text = text_of(vocab_, token);
        return !text.empty() && text.find('\xFF') == std::string::npos && matcher_.allows({token});
    }

    void narrow(Candidates& candidates) override {
        const uint32_t* mask = candidates.size() > kFewCandidates ? matcher_.mask() : nullptr;
        const bool complete = matcher_.is_complete();
        keep_if(candidates, [&](const llama_token_data& each) {
            if (mask == nullptr) return allows(each.id);
            return (mask[each.id / 32] >> each.id % 32 & 1) || (complete && llama_vocab_is_eog(vocab_, each.id));
        });
    }

    void accept(llama_token token) override {
        matcher_.accept({token});
        ++accepted_;
    }

    void look_ahead(const std::function<void(Grammar&)>& visit) override {
        const size_t before = accepted_;
        visit(*this);
        matcher_.take_back(accepted_ - before);
        accepted_ = before;
    }

  private:
    // Up to this many are quicker to try one by one than to find in a mask of the whole vocabulary.
    static constexpr size_t kFewCandidates = 128;

    const llama_vocab* vocab_;
    Matcher matcher_;
    size_t accepted_ = 0;
};

// Allows what one of the `choices` allows, if there are any, and all of the `filters` do too.
class Combined : public Grammar {
  public:
    Combined(Grammars choices, Grammars filters) : choices_(std::move(choices)), filters_(std::move(filters)) {}

    bool allows(llama_token token) override {
        const auto allows = [&](const auto& each) { return each->allows(token); };
        return (choices_.empty() || std::any_of(choices_.begin(), choices_.end(), allows)) &&
               std::all_of(filters_.begin(), filters_.end(), allows);
    }

    void narrow(Candidates& candidates) override {
        if (choices_.size() == 1) choices_.front()->narrow(candidates);
        if (choices_.size() > 1) narrow_to_any(candidates);
        for (const auto& filter : filters_) filter->narrow(candidates);
    }

    void accept(llama_token token) override {
        if (choices_.size() > 1) {
            keep_if(choices_, [&](const auto& each) { return each->allows(token); });
            if (choices_.empty()) throw std::runtime_error("the grammar does not allow the text so far");
        }
        for (const auto& choice : choices_) choice->accept(token);
        for (const auto& filter : filters_) filter->accept(token);
    }

    void look_ahead(const std::function<void(Grammar&)>& visit) override {
        if (choices_.size() == 1) choices_.front()->look_ahead(visit);
    }

  private:
    void narrow_to_any(Candidates& candidates) {
        std::vector<bool> allowed;
        for (const auto& choice : choices_) {
            Candidates own = candidates;
            choice->narrow(own);
            for (const auto& each : own) {
                allowed.resize(std::max<size_t>(allowed.size(), each.id + 1));
                allowed[each.id] = true;
            }
        }
        keep_if(candidates, [&](const auto& each) { return size_t(each.id) < allowed.size() && allowed[each.id]; });
    }

    Grammars choices_;
    Grammars filters_;
};

llama_sampler* parse_gbnf(const llama_vocab* vocab, const Options& options) {
    const std::string source = options.text("grammar");
    if (source.find('\0') != std::string::npos) throw std::runtime_error("the grammar holds a NUL: write it as \\x00");
    clear_logged_errors();
    if (!options.number("grammar_lazy")) return llama_sampler_init_grammar(vocab, source.c_str(), "root");

    const auto patterns = options.all("trigger_pattern");
    const auto tokens = Options::integers(options.text("trigger_tokens"));
    std::vector<const char*> pointers;
    for (const auto& pattern : patterns) pointers.push_back(pattern.c_str());
    return llama_sampler_init_grammar_lazy_patterns(vocab, source.c_str(), "root", pointers.data(), pointers.size(),
                                                    tokens.data(), tokens.size());
}

Guidance& guidance_of(Model& model, const Options& options) {
    const std::lock_guard lock(model.guidance_mutex);
    if (!model.guidance) model.guidance = std::make_shared<Guidance>(options.text("llguidance"), model.vocab());
    return *model.guidance;
}

}  // namespace

std::string engine::text_of(const llama_vocab* vocab, llama_token token) {
    std::string text(-llama_token_to_piece(vocab, token, nullptr, 0, 0, true), '\0');
    llama_token_to_piece(vocab, token, text.data(), text.size(), 0, true);
    return text;
}

std::unique_ptr<Grammar> engine::compile_grammar(Model& model, const Options& options) {
    Grammars choices, filters;
    if (options.has("grammar")) choices.push_back(std::make_unique<Gbnf>(parse_gbnf(model.vocab(), options)));
    for (const auto& lark : options.all("lark")) {
        const auto compiled = guidance_of(model, options).compile(lark, Guidance::Unit::token);
        choices.push_back(std::make_unique<Lark>(model.vocab(), compiled.get()));
    }
    for (const auto& records : options.all("tool_input")) {
        const Options input(records.c_str());
        const auto compiled = guidance_of(model, options).compile(input.text("lark"), Guidance::Unit::byte);
        filters.push_back(std::make_unique<ToolInput>(model.vocab(), compiled.get(), input));
    }
    if (choices.empty() && filters.empty()) return nullptr;

    auto grammar = std::make_unique<Combined>(std::move(choices), std::move(filters));
    for (const llama_token token : Options::integers(options.text("grammar_prefill"))) grammar->accept(token);
    return grammar;
}

int32_t engine_grammar_check(Model* model, const char* records) {
    return guarded([&] {
        const Options options(records);
        bool compiling = false;
        const auto begin = [&](const std::string& lark, Guidance::Unit unit) {
            compiling |= !is_ready(guidance_of(*model, options).compile(lark, unit));
        };
        for (const auto& lark : options.all("lark")) begin(lark, Guidance::Unit::token);
        for (const auto& input : options.all("tool_input"))
            begin(Options(input.c_str()).text("lark"), Guidance::Unit::byte);
        if (compiling) return reply("compiling");
        compile_grammar(*model, options);
    });
}
