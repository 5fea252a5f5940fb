#include "batch-cells.h"

#include <algorithm>
#include <tuple>

namespace engine {
namespace {

using Order = llama_kv_cells::seq_order;

template <typename T>
uint32_t count_below(const std::vector<T>& sorted, T value) {
    return std::lower_bound(sorted.begin(), sorted.end(), value) - sorted.begin();
}

/** The sequence's cells by position. Only those from the lowest position that changed are listed again. */
const Order& order_of(const llama_kv_cells& pool, llama_seq_id sequence) {
    Order& order = pool.order[sequence];
    const uint32_t kept = count_below(order.positions, order.stale_from);
    order.positions.resize(kept);
    order.cells.resize(kept);
    order.breaks.resize(count_below(order.breaks, kept));

    const auto& all = pool.seq_pos_get(sequence);
    for (auto entry = all.lower_bound({order.stale_from, 0}); entry != all.end(); ++entry) {
        order.positions.push_back(entry->first);
        order.cells.push_back(entry->second);
    }
    // The patches of an image share a position, and follow each other row by row.
    const auto place = [&](int32_t cell) {
        return std::tuple(pool.pos_get(cell), pool.ext_get(cell).y, pool.ext_get(cell).x);
    };
    if (std::adjacent_find(order.positions.begin() + kept, order.positions.end()) != order.positions.end()) {
        std::stable_sort(order.cells.begin() + kept, order.cells.end(),
                         [&](int32_t a, int32_t b) { return place(a) < place(b); });
    }
    for (uint32_t i = std::max(kept, 1u); i < order.cells.size(); ++i) {
        if (order.cells[i] != order.cells[i - 1] + 1) order.breaks.push_back(i);
    }
    order.stale_from = std::numeric_limits<llama_pos>::max();
    return order;
}

/** Each rule hides cells at one end of the order or both, so a token sees one range of it. */
Window window_of(const llama_kv_cells& pool, const Order& order, const llama_ubatch& ubatch, uint32_t token,
                 llama_pos batch_start, const Visibility& visibility) {
    const llama_pos own = ubatch.pos[token];
    const auto outside_window = [&](llama_pos position) {
        if (visibility.sees_whole_batch && position >= batch_start) return false;
        return llama_hparams::is_masked_swa(visibility.window, visibility.window_type, position, own);
    };
    const auto too_early = [&](int32_t cell) { return pool.pos_get(cell) < own && outside_window(pool.pos_get(cell)); };
    const auto not_too_late = [&](int32_t cell) {
        const llama_pos position = pool.pos_get(cell);
        if (position != own) return position < own || !(visibility.causal || outside_window(position));
        if (!visibility.causal || !ubatch.is_pos_2d()) return true;
        return !pool.ext_get(cell).is_2d_gt(ubatch.pos[token + 2 * ubatch.n_tokens],
                                            ubatch.pos[token + ubatch.n_tokens]);
    };
    const auto count = [&](const auto& holds) {
        return uint32_t(std::partition_point(order.cells.begin(), order.cells.end(), holds) - order.cells.begin());
    };
    return {count(too_early), count(not_too_late)};
}

std::vector<Extent> extents_of(const Order& order, Window range) {
    std::vector<Extent> extents;
    auto next = std::upper_bound(order.breaks.begin(), order.breaks.end(), range.begin);
    for (uint32_t at = range.begin; at < range.end; at += extents.back().count) {
        const uint32_t end = next == order.breaks.end() ? range.end : std::min(*next++, range.end);
        extents.push_back({uint32_t(order.cells[at]), end - at});
    }
    return extents;
}

}  // namespace

const std::vector<int32_t>& cells_in_order(const llama_kv_cells& pool, llama_seq_id sequence) {
    return order_of(pool, sequence).cells;
}

BatchCells find_batch_cells(const llama_kv_cells& pool, const llama_ubatch& ubatch, const Visibility& visibility) {
    const auto sequence_of = [&](uint32_t token) { return ubatch.seq_id[token][0]; };
    struct Start {
        uint32_t token = UINT32_MAX;
        llama_pos position = std::numeric_limits<llama_pos>::max();
    } starts[LLAMA_MAX_SEQ];
    for (uint32_t token = 0; token < ubatch.n_tokens; ++token) {
        Start& start = starts[sequence_of(token)];
        start = {std::min(start.token, token), std::min(start.position, ubatch.pos[token])};
    }

    BatchCells batch;
    std::vector<Window>& windows = batch.layout.windows;
    for (uint32_t first = 0, end = 0; first < ubatch.n_tokens; first = end) {
        const Order& order = order_of(pool, sequence_of(first));
        const Start& start = starts[sequence_of(first)];
        Window all{UINT32_MAX, 0};
        for (; end < ubatch.n_tokens && sequence_of(end) == sequence_of(first); ++end) {
            const uint32_t token = visibility.as_first_token ? start.token : end;
            windows.push_back(window_of(pool, order, ubatch, token, start.position, visibility));
            all = {std::min(all.begin, windows.back().begin), std::max(all.end, windows.back().end)};
        }
        // How many cells linger before the window depends on the other sequences, so they must not count.
        for (uint32_t token = first; token < end; ++token) {
            windows[token] = {windows[token].begin - all.begin, windows[token].end - all.begin};
        }
        batch.layout.chunks.push_back({first, end - first, extents_of(order, all), all.end - all.begin});
        batch.positions.push_back(order.positions.data() + all.begin);
    }
    return batch;
}

}  // namespace engine
