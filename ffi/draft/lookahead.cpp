#include "lookahead.h"

#include <algorithm>
#include <cmath>

namespace engine {

namespace {

constexpr auto kPartial = LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY;

// Logits further than this below the highest add nothing that matters to a confidence.
constexpr float kNegligible = 8;

Lookahead::Next likeliest(const float* logits, int32_t size) {
    const float* best = std::max_element(logits, logits + size);
    float total = 0;
    for (int32_t token = 0; token < size; ++token) {
        if (logits[token] > *best - kNegligible) total += std::exp(logits[token] - *best);
    }
    return {static_cast<llama_token>(best - logits), total > 0 ? 1 / total : 0};
}

}  // namespace

Lookahead::Lookahead(Context& context, bool recurrent)
    : context_(context), recurrent_(recurrent), slots_(context.params.n_seq_max) {}

void Lookahead::owe(int32_t id, llama_pos position, llama_token token) {
    Slot& slot = slots_[id];
    if (is_settled(id)) slot.position = position;
    slot.owed.push_back(token);
}

bool Lookahead::drop_from(int32_t id, llama_pos position) {
    Slot& slot = slots_[id];
    if (is_settled(id)) return false;
    if (position >= slot.position) {
        slot.owed.resize(std::min<size_t>(slot.owed.size(), position - slot.position));
        return true;
    }
    slot.owed.clear();
    keep_right_guesses(id);
    return false;
}

void Lookahead::settle(int32_t slot) {
    keep_right_guesses(slot);
    compute_owed(slot, 0);
}

std::vector<Lookahead::Next> Lookahead::next(const std::vector<Start>& starts) {
    const size_t share = recurrent_ ? 0 : llama_n_batch(context_.llama.get()) / starts.size() - 1;
    for (const Start& start : starts) {
        Slot& slot = slots_[start.slot];
        const bool deeper = slot.owed.empty() && !slot.guessed.empty() &&
                            start.position == slot.position + static_cast<llama_pos>(slot.guessed.size());
        if (deeper) continue;
        keep_right_guesses(start.slot);
        compute_owed(start.slot, share);
        if (!recurrent_) continue;
        slot.state.resize(llama_state_seq_get_size_ext(context_.llama.get(), start.slot, kPartial));
        llama_state_seq_get_data_ext(context_.llama.get(), slot.state.data(), slot.state.size(), start.slot, kPartial);
    }

    std::vector<int32_t> rows;
    context_.batch.clear();
    for (const Start& start : starts) {
        Slot& slot = slots_[start.slot];
        context_.batch.add(start.slot, slot.position, slot.owed.data(), slot.owed.size(), 0);
        context_.batch.add(start.slot, start.position, &start.token, 1, 1);
        rows.push_back(context_.batch.size() - 1);
        if (slot.guessed.empty()) slot.position = start.position;
        slot.owed.clear();
        slot.guessed.push_back(start.token);
    }
    decode();
    std::vector<Next> found;
    const int32_t size = llama_vocab_n_tokens(context_.model.vocab());
    for (const int32_t row : rows) found.push_back(likeliest(llama_get_logits_ith(context_.llama.get(), row), size));
    return found;
}

void Lookahead::keep_right_guesses(int32_t id) {
    Slot& slot = slots_[id];
    if (slot.guessed.empty()) return;
    auto right = std::mismatch(slot.owed.begin(), slot.owed.end(), slot.guessed.begin(), slot.guessed.end()).first;
    if (recurrent_) {
        right = slot.owed.begin();
        llama_state_seq_set_data_ext(context_.llama.get(), slot.state.data(), slot.state.size(), id, kPartial);
    }
    slot.position += right - slot.owed.begin();
    slot.owed.erase(slot.owed.begin(), right);
    slot.guessed.clear();
    llama_memory_seq_rm(context_.memory(), id, slot.position, -1);
}

void Lookahead::compute_owed(int32_t id, size_t leaving) {
    Slot& slot = slots_[id];
    while (slot.owed.size() > leaving) {
        const size_t count = std::min<size_t>(slot.owed.size(), llama_n_batch(context_.llama.get()));
        context_.batch.clear();
        context_.batch.add(id, slot.position, slot.owed.data(), count, 0);
        decode();
        slot.position += count;
        slot.owed.erase(slot.owed.begin(), slot.owed.begin() + count);
    }
}

void Lookahead::decode() {
    if (llama_decode(context_.llama.get(), context_.batch.view()) != 0) {
        throw std::runtime_error("the drafter failed to compute a batch");
    }
}

}  // namespace engine
