#include "row-pool.h"

#include "state-io.h"

namespace engine {
namespace {

/** Calls `move(offset, bytes)` for each run of consecutive rows of a tensor. */
template <class Move>
void for_each_run(const ggml_tensor* tensor, int32_t first, const RowList& rows, const Move& move) {
    for (size_t start = 0, end = 1; start < rows.size(); start = end++) {
        while (end < rows.size() && rows[end] == rows[end - 1] + 1) ++end;
        move((first + rows[start]) * tensor->nb[1], (end - start) * tensor->nb[1]);
    }
}

}  // namespace

RowPool::RowPool(int32_t size, int32_t reserved) : count(size) {
    for (int32_t row = reserved; row < size; ++row) free.push(row);
}

int32_t RowPool::take() {
    GGML_ASSERT(!is_full());
    const int32_t row = free.top();
    free.pop();
    return row;
}

void RowPool::write(llama_io_write_i& io, const RowList& rows) const {
    for (const Part& part : parts) {
        put<uint64_t>(io, part.tensor->nb[1]);
        for_each_run(part.tensor, part.first, rows,
                     [&](size_t at, size_t bytes) { io.write_tensor(part.tensor, at, bytes); });
    }
}

void RowPool::read(llama_io_read_i& io, const RowList& rows) const {
    for (const Part& part : parts) {
        expect<uint64_t>(io, part.tensor->nb[1]);
        for_each_run(part.tensor, part.first, rows,
                     [&](size_t at, size_t bytes) { io.read_tensor(part.tensor, at, bytes); });
    }
}

}  // namespace engine
