#pragma once

#include "batch-checkpoint.h"
#include "row-pool.h"

namespace engine {

/** Consecutive tokens of a batch that end one sequence. */
struct SequenceChunk {
    llama_seq_id sequence;
    uint32_t first_token, tokens;
    /** The last so many can be taken back. */
    uint32_t drafts;
    /** All the sequence's cells in order, which end with the chunk's. They hold until the cache changes. */
    const RowList* cells;

    /** How many cells a sequence has up to and including that of the chunk's `index`th token. */
    uint32_t depth_at(uint32_t index) const { return cells->size() - tokens + index + 1; }
};

/**
 * A row for each of the last `window` tokens of each sequence. A row is written once and never moved. So copying a
 * sequence, as for a checkpoint, only shares its rows, and taking a draft back only forgets some.
 */
class RecentRows {
  public:
    /** A row of zeros, and one that takes what need not be kept. */
    static constexpr int32_t ZEROS = 0, DISCARDED = 1;

    struct Limits {
        uint32_t sequences, batch_tokens, batch_drafts;
    };

    /** With `keeps_batch`, all tokens of a batch have rows while it is computed. */
    RecentRows(uint32_t window, bool keeps_batch, const Limits& limits);

    const uint32_t window;
    RowPool pool;
    /** For each token of the latest batch, the row that it writes. */
    RowList written;
    /**
     * For each of its chunks, the rows of the `window` tokens before it. Before a sequence's start they are `ZEROS`.
     */
    RowList earlier;

    void advance(const std::vector<SequenceChunk>& chunks, const BatchCheckpoints& checkpoints);

    /**
     * Where the row lies of the token that is `back` before the `index`th of a chunk, among `earlier` followed by the
     * batch's tokens.
     */
    int32_t place_of(const std::vector<SequenceChunk>& chunks, size_t chunk, int32_t index, int32_t back) const {
        return index - back + (index < back ? (chunk + 1) * window : earlier.size() + chunks[chunk].first_token);
    }

    void release(llama_seq_id sequence) { drop_oldest(sequence, 0); }
    void share(llama_seq_id from, llama_seq_id to);
    void take_back(llama_seq_id sequence, uint32_t count);

    void write(llama_io_write_i& io, llama_seq_id sequence) const;
    void read(llama_io_read_i& io, llama_seq_id sequence);

  private:
    const bool keeps_batch;
    /** By sequence, the oldest first. */
    std::vector<RowList> held;
    /** By row. */
    std::vector<uint32_t> holders;

    int32_t append(llama_seq_id sequence);
    void let_go(int32_t row);
    void drop_oldest(llama_seq_id sequence, size_t kept);
};

}  // namespace engine
