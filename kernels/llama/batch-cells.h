// Finds the cells that each token of a batch reads, at a cost that does not grow with the pool.
#pragma once

#include "llama-batch.h"
#include "llama-hparams.h"
#include "llama-kv-cells.h"
#include "paged-attention.h"

namespace engine {

/** The rules by which `llama_kv_cache::set_input_attn_mask` hides a sequence's cells from its own tokens. */
struct Visibility {
    bool causal;
    uint32_t window;
    llama_swa_type window_type;
    /** The window hides nothing of the batch itself, as for the tokens of an image. */
    bool sees_whole_batch;
    /** Every token sees what the first of its sequence sees, as in a drafted block. */
    bool as_first_token;
};

struct BatchCells {
    BatchLayout layout;
    /** For each chunk, the positions of its cells. They hold until the cache changes. */
    std::vector<const llama_pos*> positions;
};

/** A sequence's cells by position. The list holds until the cache changes. */
const std::vector<int32_t>& cells_in_order(const llama_kv_cells& pool, llama_seq_id sequence);

BatchCells find_batch_cells(const llama_kv_cells& pool, const llama_ubatch& ubatch, const Visibility& visibility);

}  // namespace engine
