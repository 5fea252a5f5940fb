#include "guidance.h"

#include <algorithm>
#include <stdexcept>

#include "grammar.h"
#include "shared/system.h"

using namespace engine;

namespace {

constexpr size_t kKeptGrammars = 32;

// These two have the layout of LlgTokenizerInit and LlgConstraintInit in llguidance.h.
struct TokenizerSettings {
    uint32_t size;
    uint32_t end_token;
    const uint32_t* lengths;
    const char* bytes;
    const char* json = nullptr;
    bool needs_strings = false;
    void* tokenize = nullptr;
    // llguidance then forces no token of its own, so any way to split a text into tokens is allowed.
    bool tokenizes_greedily = true;
    void* tokenize_data = nullptr;
    const char* const* slices = nullptr;
};

struct MatcherSettings {
    void* tokenizer;
    uint32_t buffered_log_level = 0;
    uint32_t printed_log_level = 0;
    bool forces_tokens = false;
    bool backtracks = false;
    // The limits on work. Those for one step hold it to about a tenth of a second.
    struct {
        size_t items_in_row = 10'000;
        uint64_t initial_lexer_fuel = 20'000'000;
        uint64_t step_lexer_fuel = 2'000'000;
        size_t step_items = 2'000'000;
        size_t lexer_states = 250'000;
        size_t grammar_size = 500'000;
        bool precomputes_large_lexemes = true;
        bool quotes_text_in_errors = false;
    } limits{};
};

}  // namespace

// The library is loaded by its path, so that the core builds without it, as it must for an added runtime.
struct engine::Llguidance {
    explicit Llguidance(const std::string& path) : handle(open_library(path.c_str())) {}

    template <typename Function>
    Function* find(const char* name) const {
        if (handle == nullptr) throw std::runtime_error("cannot load llguidance: " + library_error());
        return reinterpret_cast<Function*>(find_symbol(handle, name));
    }

    void* handle;
#define LLGUIDANCE(name, ...) std::add_pointer_t<__VA_ARGS__> name = find<__VA_ARGS__>("llg_" #name)
    LLGUIDANCE(new_tokenizer, void*(const TokenizerSettings*, char*, size_t));
    LLGUIDANCE(free_tokenizer, void(void*));
    LLGUIDANCE(new_matcher, void*(const MatcherSettings*, const char*, const char*));
    LLGUIDANCE(clone_matcher, void*(const void*));
    LLGUIDANCE(free_matcher, void(void*));
    LLGUIDANCE(matcher_get_error, const char*(void*));
    LLGUIDANCE(matcher_validate_tokens, int32_t(void*, const llama_token*, size_t));
    LLGUIDANCE(matcher_consume_tokens, int32_t(void*, const llama_token*, size_t));
    LLGUIDANCE(matcher_rollback, int32_t(void*, size_t));
    LLGUIDANCE(matcher_is_accepting, bool(void*));
    LLGUIDANCE(matcher_compute_mask, int32_t(void*));
    LLGUIDANCE(matcher_get_mask, const uint32_t*(void*));
#undef LLGUIDANCE

    int32_t checked(void* matcher, int32_t status) const {
        if (status < 0) throw std::length_error(matcher_get_error(matcher));
        return status;
    }
};

Matcher::Matcher(std::shared_ptr<const Llguidance> library, void* matcher)
    : library_(std::move(library)), matcher_(matcher, library_->free_matcher) {}

Matcher::Matcher(const Matcher& other) : Matcher(other.library_, other.library_->clone_matcher(other.matcher_.get())) {}

bool Matcher::allows(const std::vector<llama_token>& tokens) {
    if (tokens.empty()) return true;
    const int32_t count = library_->matcher_validate_tokens(matcher_.get(), tokens.data(), tokens.size());
    return static_cast<size_t>(library_->checked(matcher_.get(), count)) == tokens.size();
}

bool Matcher::is_complete() { return library_->matcher_is_accepting(matcher_.get()); }

const uint32_t* Matcher::mask() {
    library_->checked(matcher_.get(), library_->matcher_compute_mask(matcher_.get()));
    return library_->matcher_get_mask(matcher_.get());
}

void Matcher::accept(const std::vector<llama_token>& tokens) {
    if (tokens.empty()) return;
    if (!allows(tokens)) throw std::runtime_error("the grammar does not allow the text so far");
    library_->checked(matcher_.get(), library_->matcher_consume_tokens(matcher_.get(), tokens.data(), tokens.size()));
}

void Matcher::take_back(size_t count) {
    library_->checked(matcher_.get(), library_->matcher_rollback(matcher_.get(), count));
}

Guidance::Guidance(const std::string& path, const llama_vocab* vocab)
    : library_(std::make_shared<Llguidance>(path)), vocab_(vocab) {}

Compiled Guidance::compile(const std::string& lark, Unit unit) {
    const std::lock_guard lock(mutex_);
    const auto same = [&](const Entry& each) { return each.unit == unit && each.lark == lark; };
    if (const auto known = std::find_if(entries_.begin(), entries_.end(), same); known != entries_.end()) {
        entries_.splice(entries_.begin(), entries_, known);
    } else {
        entries_.push_front({lark, unit, std::async(std::launch::async, &Guidance::compile_now, this, lark, unit)});
    }
    // Dropping one that is still being compiled would wait for it.
    while (entries_.size() > kKeptGrammars && is_ready(entries_.back().compiled)) entries_.pop_back();
    return entries_.front().compiled;
}

Matcher Guidance::compile_now(const std::string& lark, Unit unit) {
    const MatcherSettings settings{tokenizer(unit)};
    void* compiled = library_->new_matcher(&settings, "lark", lark.c_str());
    Matcher matcher(library_, compiled);
    if (const char* error = library_->matcher_get_error(compiled)) throw std::runtime_error(error);
    return matcher;
}

// Control tokens count as their text, as they do in GBNF. The model's end tokens have none, and llguidance gets an end
// token of its own after the last.
void* Guidance::tokenizer(Unit unit) {
    auto& tokenizer = tokenizers_[static_cast<int>(unit)];
    std::call_once(tokenizer_made_[static_cast<int>(unit)], [&] {
        const llama_token size = unit == Unit::byte ? kEndOfBytes : llama_vocab_n_tokens(vocab_);
        std::vector<uint32_t> lengths;
        std::string bytes;
        for (llama_token token = 0; token <= size; ++token) {
            std::string text;
            if (token < size && unit == Unit::byte) text.push_back(token);
            if (token < size && unit == Unit::token && !llama_vocab_is_eog(vocab_, token))
                text = text_of(vocab_, token);
            // This byte is in no valid text, and llguidance marks its special tokens with it.
            if (text.find('\xFF') != std::string::npos) text.clear();
            lengths.push_back(text.size());
            bytes += text;
        }
        const TokenizerSettings settings{uint32_t(size + 1), uint32_t(size), lengths.data(), bytes.data()};
        char error[256];
        void* made = library_->new_tokenizer(&settings, error, sizeof(error));
        if (made == nullptr) throw std::runtime_error(error);
        tokenizer.reset(made, library_->free_tokenizer);
    });
    return tokenizer.get();
}
