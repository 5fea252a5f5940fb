#include "recent-rows.h"

#include <algorithm>

#include "state-io.h"

namespace engine {
namespace {

/** A batch takes its new rows before the old ones are freed, since it still reads those. */
int32_t pool_size(uint32_t window, bool keeps_batch, const RecentRows::Limits& limits) {
    const uint32_t kept = limits.sequences * window + limits.batch_drafts;
    return RecentRows::DISCARDED + 1 + kept + (keeps_batch ? limits.batch_tokens : std::min(limits.batch_tokens, kept));
}

}  // namespace

RecentRows::RecentRows(uint32_t window, bool keeps_batch, const Limits& limits)
    : window(window),
      pool(pool_size(window, keeps_batch, limits), DISCARDED + 1),
      keeps_batch(keeps_batch),
      held(limits.sequences),
      holders(pool.size()) {}

int32_t RecentRows::append(llama_seq_id sequence) {
    const int32_t row = held[sequence].emplace_back(pool.take());
    holders[row] = 1;
    return row;
}

void RecentRows::let_go(int32_t row) {
    if (--holders[row] == 0) pool.give_back(row);
}

void RecentRows::drop_oldest(llama_seq_id sequence, size_t kept) {
    RowList& rows = held.at(sequence);
    const auto first_kept = rows.end() - std::min(kept, rows.size());
    std::for_each(rows.begin(), first_kept, [&](int32_t row) { let_go(row); });
    rows.erase(rows.begin(), first_kept);
}

void RecentRows::advance(const std::vector<SequenceChunk>& chunks, const BatchCheckpoints& checkpoints) {
    // Drafts can be taken back only until the next batch.
    for (size_t sequence = 0; sequence < held.size(); ++sequence) drop_oldest(sequence, window);
    written.clear();
    earlier.clear();
    for (const SequenceChunk& chunk : chunks) {
        const RowList& rows = held[chunk.sequence];
        earlier.insert(earlier.end(), window - rows.size(), ZEROS);
        earlier.insert(earlier.end(), rows.begin(), rows.end());
        const auto write_up_to = [&](size_t end, uint32_t kept) {
            while (written.size() < end)
                written.push_back(keeps_batch || end - written.size() <= kept ? append(chunk.sequence) : DISCARDED);
        };
        const uint32_t end = chunk.first_token + chunk.tokens;
        for (const auto [token, holder] : checkpoints) {
            if (token < chunk.first_token || token >= end) continue;
            write_up_to(token + 1, window);
            share(chunk.sequence, holder);
            drop_oldest(holder, window);
        }
        write_up_to(end, window + chunk.drafts);
    }
    for (const SequenceChunk& chunk : chunks) drop_oldest(chunk.sequence, window + chunk.drafts);
}

void RecentRows::share(llama_seq_id from, llama_seq_id to) {
    if (from == to) return;
    release(to);
    for (const int32_t row : held[to] = held.at(from)) ++holders[row];
}

void RecentRows::take_back(llama_seq_id sequence, uint32_t count) {
    for (RowList& rows = held[sequence]; count > 0; --count, rows.pop_back()) let_go(rows.back());
}

void RecentRows::write(llama_io_write_i& io, llama_seq_id sequence) const {
    const RowList& rows = held.at(sequence);
    const uint32_t count = std::min<size_t>(rows.size(), window);
    put(io, count);
    pool.write(io, RowList(rows.end() - count, rows.end()));
}

void RecentRows::read(llama_io_read_i& io, llama_seq_id sequence) {
    release(sequence);
    const uint32_t count = get<uint32_t>(io);
    if (count > window) throw std::runtime_error("the state has a longer window than this model");
    for (uint32_t i = 0; i < count; ++i) append(sequence);
    pool.read(io, held[sequence]);
}

}  // namespace engine
