#pragma once

#include <vector>

#include "core/context.h"

namespace engine {

// Drives a model that drafts from tokens alone. Such a model need not keep step with the target: it computes a
// reply's tokens when it is next asked, in the same batch as the first of its draft, so one that is not asked is free.
class Lookahead {
  public:
    struct Start {
        int32_t slot;
        llama_pos position;
        llama_token token;
    };
    struct Next {
        llama_token token;
        float confidence;
    };

    Lookahead(Context& context, bool recurrent);

    bool is_settled(int32_t slot) const { return slots_[slot].owed.empty() && slots_[slot].guessed.empty(); }
    // Notes a token that the target has computed.
    void owe(int32_t slot, llama_pos position, llama_token token);
    // Forgets the noted tokens from `position` on. Returns true if the slot's cells need no trimming as well.
    bool drop_from(int32_t slot, llama_pos position);
    // Makes the slot hold what the target's does.
    void settle(int32_t slot);
    // The likeliest token after each start. A start that follows the one before goes deeper into the same draft.
    std::vector<Next> next(const std::vector<Start>& starts);

  private:
    struct Slot {
        // The position of the first token in `owed` and in `guessed`.
        llama_pos position = 0;
        std::vector<llama_token> owed;
        // Tokens that were computed for a draft, and that the target has not confirmed yet.
        std::vector<llama_token> guessed;
        // The recurrent state from before the guessed tokens, since dropping cells cannot take that back.
        std::vector<uint8_t> state;
    };

    void keep_right_guesses(int32_t slot);
    void compute_owed(int32_t slot, size_t leaving);
    void decode();

    Context& context_;
    bool recurrent_;
    std::vector<Slot> slots_;
};

}  // namespace engine
