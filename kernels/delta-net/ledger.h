#pragma once

#include <optional>
#include <vector>

#include "batch-checkpoint.h"
#include "delta-net.h"
#include "llama-batch.h"

namespace engine {

/**
 * Which stored state each sequence has, and which entries of the log are yet to be replayed on it. It touches no
 * tensor.
 *
 * Copying a sequence only shares its state. The next chunk of either then reads that state and writes a free one, so a
 * checkpoint costs no copy and no wait.
 */
class Ledger {
  public:
    /** A batch can log `log_size` tokens in all, and `most_drafts` of each sequence. */
    Ledger(uint32_t sequences, uint32_t most_drafts, uint32_t log_size);

    /** The position of a sequence's last token, or -1 if it has no state. */
    llama_pos position(llama_seq_id sequence) const;

    /** The history, as in `DeltaChunk`, of a sequence that has a state. */
    uint16_t history(llama_seq_id sequence) const { return states[*state_of[sequence]].history; }

    /** How many of a sequence's last tokens are in the log. */
    uint32_t logged(llama_seq_id sequence) const;

    void release(llama_seq_id sequence);
    void share(llama_seq_id from, llama_seq_id to);

    /** Gives a sequence a state of its own, for the caller to fill. */
    void take(llama_seq_id sequence, llama_pos position);

    /** Takes back the tokens from `position` on. Only logged tokens of an unshared state can be. */
    bool take_back(llama_seq_id sequence, llama_pos position);

    /**
     * The chunks that compute `ubatch`. They also replay every logged token, of any sequence, since the next batch
     * overwrites those. So an empty batch brings all states up to date. A checkpoint ends a chunk, and the sequence's
     * further tokens are a chunk that waits for that one.
     */
    DeltaBatch plan(const llama_ubatch& ubatch, const BatchCheckpoints& checkpoints = {});

  private:
    struct State {
        uint16_t history;
        uint32_t holders = 0;
        llama_pos position = -1;
        uint16_t first_logged = 0, logged = 0;
    };

    const uint32_t most_drafts, log_size;
    /** As many as there are sequences, so one is free whenever two sequences share. */
    std::vector<State> states;
    std::vector<std::optional<uint32_t>> state_of;
    /** The log has two halves, of which a batch reads one and writes the other. */
    bool writes_second_half = false;

    DeltaChunk continue_state(State& state);
    DeltaChunk continue_sequence(llama_seq_id sequence);

    /** The chunk for the tokens from `first` up to `end`. `logged` counts the batch's entries in the log. */
    DeltaChunk chunk_of(const llama_ubatch& ubatch, uint32_t first, uint32_t end, uint32_t& logged);
    void note_log(const DeltaChunk& chunk);
};

}  // namespace engine
