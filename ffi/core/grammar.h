#pragma once

#include <algorithm>
#include <functional>
#include <memory>

#include "logits.h"
#include "options.h"

namespace engine {

struct Model;

using SamplerHandle = std::unique_ptr<llama_sampler, void (*)(llama_sampler*)>;

// Says which tokens may come next in one reply. Any call throws std::length_error if it takes too much work.
class Grammar {
  public:
    virtual ~Grammar() = default;

    virtual bool allows(llama_token token) = 0;
    // Removes the candidates that are not allowed, and keeps the order of the others.
    virtual void narrow(Candidates& candidates) = 0;
    virtual void accept(llama_token token) = 0;
    // Calls `visit` with a grammar in this state, if that can be done. What it accepts there is then forgotten.
    virtual void look_ahead(const std::function<void(Grammar&)>&) {}
};

// All the grammars in `options` as one, past their prefill, or null if there is none. Throws if one is broken.
std::unique_ptr<Grammar> compile_grammar(Model& model, const Options& options);

// A token's text as grammars see it, which for a control token is its spelling.
std::string text_of(const llama_vocab* vocab, llama_token token);

template <typename Items, typename Test>
void keep_if(Items& items, Test test) {
    items.erase(std::remove_if(items.begin(), items.end(), std::not_fn(test)), items.end());
}

}  // namespace engine
