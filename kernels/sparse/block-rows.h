#pragma once

#include "llama-kv-cells.h"
#include "row-pool.h"

namespace engine {

/**
 * A row for each block of `ratio` consecutive cells of a sequence. It belongs to the block's last cell, and depends on
 * no later one. So sequences that share cells share their rows, and a row is free again once its cell is.
 */
class BlockRows {
  public:
    BlockRows(uint32_t ratio, const llama_kv_cells& cells, uint32_t sequences);

    const uint32_t ratio;
    RowPool pool;

    int32_t row_of(int32_t cell) const { return rows[cell]; }

    /** Frees the row that a cell had for an earlier token. All new cells must be released before any is given a row. */
    void release(int32_t cell);
    void give_row(int32_t cell);

    /** `own` are a sequence's cells in order. They can start anywhere in a block. */
    void write(llama_io_write_i& io, const RowList& own) const;
    void read(llama_io_read_i& io, const RowList& own);

  private:
    static constexpr int32_t NONE = -1;

    const llama_kv_cells& cells;
    /** By cell. An empty cell keeps its row until rows run out. */
    RowList rows;
};

}  // namespace engine
