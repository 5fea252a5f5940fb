#include "forced.h"

#include <algorithm>
#include <optional>
#include <string>

#include "core/model.h"
#include "core/sampler.h"

using namespace engine;

namespace {

constexpr size_t kMostCharacters = 128;

// Most places leave a choice, which the first few characters are enough to show.
constexpr int32_t kCommonCharacters = 8;

std::optional<llama_token> only_allowed(Grammar& grammar, const int32_t* characters, int32_t count) {
    Candidates candidates;
    for (const int32_t tried : {std::min(kCommonCharacters, count), count}) {
        candidates.clear();
        for (int32_t index = 0; index < tried; ++index) candidates.push_back({characters[index], 0, 0});
        grammar.narrow(candidates);
        if (candidates.size() > 1) return std::nullopt;
    }
    return candidates.empty() ? std::nullopt : std::optional(candidates[0].id);
}

std::vector<llama_token> tokenize(const llama_vocab* vocab, const std::string& text) {
    std::vector<llama_token> tokens(3 * text.size() + 4);
    tokens.resize(
        std::max(0, llama_tokenize(vocab, text.data(), text.size(), tokens.data(), tokens.size(), false, true)));
    return tokens;
}

}  // namespace

int32_t engine_forced_tokens(Model* model, Sampler* sampler, const int32_t* characters, int32_t count) {
    return guarded([&] {
        Grammar* grammar = sampler->awake_grammar();
        auto next = grammar ? only_allowed(*grammar, characters, count) : std::nullopt;
        if (!next) return;

        // SentencePiece puts a space before a text. To avoid that, the text follows a line end, whose tokens are
        // dropped.
        const std::string lead = llama_vocab_type(model->vocab()) == LLAMA_VOCAB_TYPE_SPM ? "\n" : "";
        std::string text = lead;
        grammar->look_ahead([&](Grammar& ahead) {
            for (; next && text.size() < kMostCharacters; next = only_allowed(ahead, characters, count)) {
                char piece[8];
                text.append(piece,
                            std::max(0, llama_token_to_piece(model->vocab(), *next, piece, sizeof(piece), 0, false)));
                ahead.accept(*next);
            }
        });
        const auto tokens = tokenize(model->vocab(), text);
        const size_t first = lead.empty() ? 0 : tokenize(model->vocab(), lead).size();
        // The last token is left out. The model may join its text with what follows, and a step samples one token
        // beyond its draft anyway.
        if (tokens.size() > first + 1) reply(tokens.data() + first, tokens.size() - first - 1);
    });
}
