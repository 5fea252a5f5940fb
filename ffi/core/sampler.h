#pragma once

#include <vector>

#include "adjustments.h"
#include "chain.h"
#include "grammar.h"
#include "logits.h"
#include "reasoning.h"

namespace engine {

// Picks one sequence's tokens. Its state follows from its options and the tokens so far, the random draws included,
// so it can be rebuilt after a crash, and a draft cannot change what it picks. Only mirostat then starts afresh.
class Sampler {
  public:
    // A result starts with one of these in place of its count of tokens. src/runtime/core/sampler.ts has the same.
    static constexpr int32_t kBrokenLogits = -1;
    static constexpr int32_t kNoTokenAllowed = -2;
    static constexpr int32_t kAmbiguousGrammar = -3;

    Sampler(Model& model, const Options& options);

    void accept_prompt(llama_token token);
    void accept_generated(llama_token token);

    // Samples from each row for as long as the picks equal `draft`, which is one shorter. The result is the count of
    // tokens, then each token; with log-probabilities, each is followed by its own, a count of alternatives, and those
    // as pairs.
    std::vector<int32_t> sample(const std::vector<float*>& rows, const int32_t* draft) noexcept;

    // Null if there is no grammar, or it does not constrain the reply at this point.
    Grammar* awake_grammar() const { return grammar_awake() ? grammar_.get() : nullptr; }

  private:
    llama_token pick(const float* logits);
    llama_token draw(bool sorted, uint32_t attempt);
    bool grammar_awake() const { return grammar_ && !(lazy_ && reasoning_.inside()); }
    void append_logprobs(const float* logits, llama_token token, std::vector<int32_t>& out);
    void append_drawn(llama_token token, std::vector<int32_t>& out);

    const llama_vocab* vocab_;
    int32_t vocabulary_size_;
    int32_t alternatives_;
    uint32_t seed_;
    bool lazy_;
    bool reports_drawn_;
    // Tokens to pick whatever the logits say, so that the caller learns their log-probabilities.
    std::vector<llama_token> forced_;
    uint32_t generated_ = 0;
    Adjustments adjustments_;
    Reasoning reasoning_;
    std::unique_ptr<Grammar> grammar_;
    Chain chain_;
    Candidates candidates_;
    // The candidates that the chain left for the latest pick. Empty if the token was not drawn.
    llama_token_data_array drawn_{};
};

}  // namespace engine
