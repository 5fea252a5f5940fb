#include "block-rows.h"

#include <utility>

#include "state-io.h"

namespace engine {

// Each sequence has one run of cells that no earlier one has, and a run can start just before a block's end.
BlockRows::BlockRows(uint32_t ratio, const llama_kv_cells& cells, uint32_t sequences)
    : ratio(ratio), pool(cells.size() / ratio + sequences, 0), cells(cells), rows(cells.size(), NONE) {}

void BlockRows::release(int32_t cell) {
    if (rows[cell] != NONE) pool.give_back(std::exchange(rows[cell], NONE));
}

void BlockRows::give_row(int32_t cell) {
    if (pool.is_full()) {
        for (uint32_t other = 0; other < cells.size(); ++other) {
            if (cells.is_empty(other)) release(other);
        }
    }
    rows[cell] = pool.take();
}

// The format is a byte for each cell, which says whether it has a row, and then those rows.
void BlockRows::write(llama_io_write_i& io, const RowList& own) const {
    RowList held;
    for (const int32_t cell : own) {
        put<uint8_t>(io, rows[cell] != NONE);
        if (rows[cell] != NONE) held.push_back(rows[cell]);
    }
    pool.write(io, held);
}

void BlockRows::read(llama_io_read_i& io, const RowList& own) {
    RowList held;
    for (const int32_t cell : own) release(cell);
    for (const int32_t cell : own) {
        if (!get<uint8_t>(io)) continue;
        give_row(cell);
        held.push_back(rows[cell]);
    }
    pool.read(io, held);
}

}  // namespace engine
