#include "ledger.h"

#include <utility>

namespace engine {
namespace {

/** A chunk that reads a state which another changes in place must come before that one. */
void put_readers_first(DeltaBatch& batch) {
    const std::vector<DeltaChunk> all = batch.chunks;
    const auto reads_changing_state = [&](const DeltaChunk& reader) {
        return std::any_of(all.begin(), all.end(), [&](const DeltaChunk& writer) {
            return writer.target != reader.target && writer.target / 2 == reader.source / 2;
        });
    };
    const auto others = std::partition(batch.chunks.begin(), batch.chunks.end(), reads_changing_state);
    if (others != batch.chunks.begin()) batch.barriers.push_back(others - batch.chunks.begin());
}

}  // namespace

Ledger::Ledger(uint32_t sequences, uint32_t most_drafts, uint32_t log_size)
    : most_drafts(most_drafts), log_size(log_size), state_of(sequences) {
    for (uint32_t i = 0; i < sequences; ++i) states.push_back({uint16_t(2 * i)});
}

llama_pos Ledger::position(llama_seq_id sequence) const {
    const bool known = sequence >= 0 && size_t(sequence) < state_of.size() && state_of[sequence];
    return known ? states[*state_of[sequence]].position : -1;
}

uint32_t Ledger::logged(llama_seq_id sequence) const {
    return position(sequence) >= 0 ? states[*state_of[sequence]].logged : 0;
}

void Ledger::release(llama_seq_id sequence) {
    const auto index = std::exchange(state_of.at(sequence), std::nullopt);
    if (index && --states[*index].holders == 0) states[*index].logged = 0;
}

void Ledger::share(llama_seq_id from, llama_seq_id to) {
    if (from == to) return;
    release(to);
    if ((state_of[to] = state_of.at(from))) ++states[*state_of[to]].holders;
}

void Ledger::take(llama_seq_id sequence, llama_pos position) {
    release(sequence);
    const auto free = std::find_if(states.begin(), states.end(), [](const State& state) { return state.holders == 0; });
    free->holders = 1;
    free->position = position;
    state_of[sequence] = free - states.begin();
}

bool Ledger::take_back(llama_seq_id sequence, llama_pos position) {
    State& state = states[*state_of[sequence]];
    const llama_pos count = state.position + 1 - position;
    if (state.holders > 1 || count > state.logged) return false;
    state.logged -= count;
    state.position -= count;
    return true;
}

DeltaChunk Ledger::continue_state(State& state) {
    const uint16_t source = std::exchange(state.history, state.history ^ 1);
    return {source, state.history, 0, 0, state.first_logged, std::exchange(state.logged, 0), 0, 0};
}

DeltaChunk Ledger::continue_sequence(llama_seq_id sequence) {
    const std::optional<uint32_t> index = state_of[sequence];
    if (index && states[*index].holders == 1) return continue_state(states[*index]);
    const State from = index ? states[*index] : State{DeltaChunk::NO_STATE};
    take(sequence, from.position);
    return {from.history, history(sequence), 0, 0, from.first_logged, from.logged, 0, 0};
}

DeltaChunk Ledger::chunk_of(const llama_ubatch& ubatch, uint32_t first, uint32_t end, uint32_t& logged) {
    // A draft is the tokens at the end that follow a token with logits.
    uint32_t drafts = 0;
    while (drafts + 1 < end - first && ubatch.output[end - drafts - 2]) ++drafts;

    DeltaChunk chunk = continue_sequence(ubatch.seq_id[first][0]);
    chunk.first_token = first;
    chunk.tokens = end - first;
    chunk.first_logged = writes_second_half * log_size + logged;
    chunk.drafts = std::min({drafts, most_drafts, log_size - logged});
    logged += chunk.drafts;
    states[chunk.target / 2].position = ubatch.pos[end - 1];
    return chunk;
}

void Ledger::note_log(const DeltaChunk& chunk) {
    states[chunk.target / 2].first_logged = chunk.first_logged;
    states[chunk.target / 2].logged = chunk.drafts;
}

DeltaBatch Ledger::plan(const llama_ubatch& ubatch, const BatchCheckpoints& checkpoints) {
    const auto continues_sequence = [&](uint32_t token) {
        return token > 0 && token < ubatch.n_tokens && ubatch.seq_id[token][0] == ubatch.seq_id[token - 1][0];
    };
    const auto chunk_end = [&](uint32_t first) {
        const auto is_ahead = [&](const BatchCheckpoint& each) { return each.token >= first; };
        const auto next = std::find_if(checkpoints.begin(), checkpoints.end(), is_ahead);
        uint32_t end = first + 1;
        while (continues_sequence(end) && (next == checkpoints.end() || end <= next->token)) ++end;
        return end;
    };

    DeltaBatch batch;
    uint32_t logged = 0;
    writes_second_half = !writes_second_half;
    for (uint32_t first = 0; first < ubatch.n_tokens; ++first) {
        if (!continues_sequence(first)) batch.chunks.push_back(chunk_of(ubatch, first, chunk_end(first), logged));
    }
    for (State& state : states) {
        if (state.logged > 0) batch.chunks.push_back(continue_state(state));
    }
    for (const DeltaChunk& chunk : batch.chunks) note_log(chunk);
    put_readers_first(batch);

    for (const auto [token, holder] : checkpoints) {
        share(ubatch.seq_id[token][0], holder);
        if (!continues_sequence(token + 1)) continue;
        batch.barriers.push_back(batch.chunks.size());
        note_log(batch.chunks.emplace_back(chunk_of(ubatch, token + 1, chunk_end(token + 1), logged)));
    }
    return batch;
}

}  // namespace engine
