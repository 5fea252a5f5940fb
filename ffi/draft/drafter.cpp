#include "drafter.h"

#include <algorithm>
#include <set>

#include "llama-ext.h"

namespace engine {

namespace {

bool allows_gaps(const llama_model* model) {
    const auto rope = llama_model_rope_type(model);
    return rope == LLAMA_ROPE_TYPE_MROPE || rope == LLAMA_ROPE_TYPE_IMROPE;
}

// Whether no slot has a prompt or a draft in the batch.
bool only_decodes(const llama_batch& batch) {
    for (int32_t row = 0; row < batch.n_tokens; ++row) {
        if (!batch.logits[row] || (row > 0 && batch.seq_id[row][0] == batch.seq_id[row - 1][0])) return false;
    }
    return true;
}

}  // namespace

void Drafter::follow_tokens() {
    const llama_batch computed = target_.batch.view();
    if (lookahead_) return follow_lazily(computed);
    if (backlog_ && only_decodes(computed)) return follow_later(computed);
    if (backlog_) backlog_->settle();
    batch_.clear();
    for (int32_t row = 0; row < computed.n_tokens; ++row) {
        const int32_t slot = computed.seq_id[row][0];
        if (row == 0 || slot != computed.seq_id[row - 1][0]) line_up(slot, computed.pos[row]);
        batch_.add(known(computed.token[row]), computed.pos[row], slot, computed.logits[row]);
        carried_to_[slot] = computed.pos[row] + 1;
    }
    if (!common_speculative_process(speculative_.get(), batch_)) {
        throw std::runtime_error("the drafter failed to compute a batch");
    }
    carry_to_checkpoints(computed);
}

void Drafter::carry_to_checkpoints(const llama_batch& computed) {
    for (int32_t row = 0; row < computed.n_tokens && !foreseen_.empty(); ++row) {
        const int32_t slot = computed.seq_id[row][0];
        const auto found = foreseen_.extract({slot, computed.pos[row] + 1});
        if (!found) continue;
        const auto* state = reinterpret_cast<const uint8_t*>(llama_get_embeddings_nextn_ith(target_.llama.get(), row));
        common_speculative_set_state(speculative_.get(), found.mapped(), {state, state + carried(slot).size()});
        carried_to_[found.mapped()] = computed.pos[row] + 1;
    }
}

// A reply's tokens are only noted, and computed with the next draft. A prompt's are computed at once, since a whole
// prompt left for its first draft would hold up every stream.
void Drafter::follow_lazily(const llama_batch& computed) {
    std::set<int32_t> prompting;
    for (int32_t row = 0; row < computed.n_tokens; ++row) {
        const int32_t slot = computed.seq_id[row][0];
        if (lookahead_->is_settled(slot)) line_up(slot, computed.pos[row]);
        lookahead_->owe(slot, computed.pos[row], known(computed.token[row]));
        if (!computed.logits[row]) prompting.insert(slot);
    }
    for (const int32_t slot : prompting) settle(slot);
}

void Drafter::follow_later(const llama_batch& computed) {
    std::vector<uint8_t> inputs(layer_inputs_ ? computed.n_tokens * layer_inputs_->nb[1] : 0);
    if (layer_inputs_) {
        llama_synchronize(target_.llama.get());
        ggml_backend_tensor_get(layer_inputs_, inputs.data(), 0, inputs.size());
    }
    for (int32_t row = 0; row < computed.n_tokens; ++row) {
        const int32_t slot = computed.seq_id[row][0];
        const llama_pos position = computed.pos[row];
        if (!backlog_->has(slot)) line_up(slot, position);
        carried_to_[slot] = position + 1;
        if (layer_inputs_) {
            const auto start = inputs.begin() + row * layer_inputs_->nb[1];
            backlog_->add({slot, position, LLAMA_TOKEN_NULL, {start, start + layer_inputs_->nb[1]}});
            continue;
        }
        // A head reads each token with the hidden state of the one before it.
        const std::vector<uint8_t> before = carried(slot);
        const auto* own = reinterpret_cast<const uint8_t*>(llama_get_embeddings_nextn_ith(target_.llama.get(), row));
        common_speculative_set_state(speculative_.get(), slot, {own, own + before.size()});
        backlog_->add({slot, position, known(computed.token[row]), before});
    }
}

void Drafter::settle(int32_t slot) {
    if (backlog_ && backlog_->has(slot)) backlog_->settle();
    if (lookahead_) lookahead_->settle(slot);
}

bool Drafter::follow_image(const mtmd_helper_embd_batch& rows, llama_pos start, llama_pos end) {
    settle(rows.seq_id);
    if (carried_to_[rows.seq_id] == start || carried_to_[rows.seq_id] == end) carried_to_[rows.seq_id] = rows.pos[0];
    line_up(rows.seq_id, rows.pos[0]);
    batch_.clear();
    const size_t width = rows.n_embd;
    for (int32_t row = 0; row < rows.n_tokens; ++row) {
        llama_pos position[GGML_MROPE_SECTIONS] = {};
        for (int32_t axis = 0; axis < rows.n_pos; ++axis) position[axis] = rows.pos[axis * rows.n_tokens + row];
        batch_.add_embd({rows.embd + row * width, 1, width}, position, rows.seq_id, false);
    }
    carried_to_[rows.seq_id] = end;
    return common_speculative_process(speculative_.get(), batch_);
}

void Drafter::accept(int32_t slot, int32_t accepted, llama_pos end) {
    if (has_drafted_[slot]) common_speculative_accept(speculative_.get(), slot, accepted);
    if (has_drafted_[slot] || lookahead_) carried_to_[slot] = end;
    trim(slot, end);
}

std::vector<llama_tokens> Drafter::propose(const std::vector<Tip>& tips) {
    const llama_tokens unused_prompt;
    std::vector<llama_tokens> drafts(tips.size());
    for (size_t index = 0; index < tips.size(); ++index) {
        const Tip& tip = tips[index];
        settle(tip.slot);
        auto& request = common_speculative_get_draft_params(speculative_.get(), tip.slot);
        request.drafting = true;
        request.n_max = tip.most;
        request.pos0 = tip.position;
        request.id_last = known(tip.token);
        request.prompt = &unused_prompt;
        request.result = &drafts[index];
    }
    common_speculative_draft(speculative_.get());

    const auto foreign = [size = llama_vocab_n_tokens(target_.model.vocab())](llama_token token) {
        return token < 0 || token >= size;
    };
    for (size_t index = 0; index < tips.size(); ++index) {
        if (!drafts[index].empty()) has_drafted_[tips[index].slot] = true;
        trim_own(tips[index].slot, tips[index].position);
        drafts[index].erase(std::find_if(drafts[index].begin(), drafts[index].end(), foreign), drafts[index].end());
    }
    return drafts;
}

std::vector<Lookahead::Next> Drafter::next(std::vector<Lookahead::Start> starts) {
    for (auto& start : starts) start.token = known(start.token);
    auto found = lookahead_.value().next(starts);
    for (auto& each : found) {
        if (each.token >= llama_vocab_n_tokens(target_.model.vocab())) each.token = -1;
    }
    return found;
}

void Drafter::line_up(int32_t slot, llama_pos position) {
    // Only the hidden state at a slot's end is kept. A slot that was copied from a shorter prefix starts from zeros.
    if (carried_to_[slot] != position) {
        common_speculative_set_state(speculative_.get(), slot, std::vector<uint8_t>(carried(slot).size()));
    }
    // An image under M-RoPE leaves a gap in the positions, which other models refuse.
    const bool gap = llama_memory_seq_pos_max(own_.memory(), slot) + 1 < position;
    if (gap && !allows_gaps(own_.model.llama.get())) trim_own(slot, 0);
}

// Vocabularies that agree may still be padded to different sizes.
llama_token Drafter::known(llama_token token) const {
    return token < llama_vocab_n_tokens(own_.model.vocab()) ? token : 0;
}

}  // namespace engine
