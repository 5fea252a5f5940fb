#include "attention-plan.h"

#include <algorithm>

#include "shared-prefixes.h"

namespace engine {
namespace {

using Entry = std::array<uint32_t, 4>;

/** Below this, one more partial sum for each token costs more than reading the prefix again. */
constexpr uint32_t SHORTEST_SHARED = 256;

/** A longer chunk is a prompt's. */
constexpr uint32_t MAX_DRAFT_TOKENS = 64;

/** Limits on how finely a range is split, since each piece adds a partial sum to merge. */
constexpr uint32_t MIN_TILES_A_PIECE = 2;
constexpr uint32_t MAX_PIECES = 256;

uint32_t divide_up(uint64_t a, uint64_t b) { return (a + b - 1) / b; }

/** Tokens that attend over one range of the list, in `pieces` of `piece_length`. */
struct Segment {
    std::vector<uint32_t> tokens;
    uint32_t list_start;
    uint32_t begin;
    uint32_t end;
    uint32_t tile;
    uint32_t pieces = 0;
    uint32_t piece_length = 0;
};

class Planner {
  public:
    Planner(const BatchLayout& layout, const PlanOptions& options) : layout(layout), options(options) {}

    AttentionPlan run() {
        list_extents();
        find_segments();
        for (uint32_t tile = 0; tile < TILE_COUNT; ++tile) split_segments(tile);
        assign_slots();
        std::array<std::vector<Entry>, TILE_COUNT> items;
        plan.tokens = plan.table.size();
        for (const Segment& segment : segments) {
            add_items(segment, items[segment.tile]);
            add_tokens(segment);
        }
        for (uint32_t tile = 0; tile < TILE_COUNT; ++tile) plan.items[tile] = append(items[tile]);
        return std::move(plan);
    }

  private:
    Span append(const std::vector<Entry>& entries) {
        plan.table.insert(plan.table.end(), entries.begin(), entries.end());
        return {uint32_t(plan.table.size() - entries.size()), uint32_t(entries.size())};
    }

    void list_extents() {
        if (options.listed) {
            for (const Chunk& chunk : layout.chunks) list_starts.push_back(chunk.extents.at(0).cell);
            return;
        }
        const auto add = [&](const Extent& extent) {
            const uint32_t half = plan.extents++ % 2 * 2;
            if (half == 0) plan.table.emplace_back();
            plan.table.back()[half] = plan.list_length;
            plan.table.back()[half + 1] = extent.cell;
            plan.list_length += extent.count;
        };
        // A workgroup with an empty range still loads the cell before it.
        add({0, 1});
        for (const Chunk& chunk : layout.chunks) {
            list_starts.push_back(plan.list_length);
            for (const Extent& extent : chunk.extents) add(extent);
        }
    }

    void find_segments() {
        std::vector<uint32_t> short_chunks;
        for (uint32_t index = 0; index < layout.chunks.size(); ++index) {
            const Chunk& chunk = layout.chunks[index];
            if (chunk.tokens >= options.gather_from && chunk.cells > 0) {
                gather(index);
            } else if (!options.listed && chunk.tokens * options.heads_per_kv_head < options.tiles[WIDE].rows) {
                short_chunks.push_back(index);
            } else {
                add_segment({{index}, 0, chunk.cells});
            }
        }
        for (const SharedRange& range : share_prefixes(layout, short_chunks, SHORTEST_SHARED)) add_segment(range);
    }

    void gather(uint32_t index) {
        const Chunk& chunk = layout.chunks[index];
        plan.gathered.push_back({&chunk, list_starts[index], uint32_t(plan.table.size())});
        for (uint32_t token = chunk.first_token; token < chunk.first_token + chunk.tokens; ++token) {
            plan.table.push_back({layout.windows[token].begin, layout.windows[token].end});
        }
    }

    void add_segment(const SharedRange& range) {
        if (range.begin == range.end) return;
        Segment segment{{}, list_starts[range.chunks[0]], range.begin, range.end, 0};
        for (uint32_t index : range.chunks) {
            const Chunk& chunk = layout.chunks[index];
            for (uint32_t i = 0; i < chunk.tokens; ++i) segment.tokens.push_back(chunk.first_token + i);
        }
        const uint32_t rows = rows_of(segment);
        const bool is_prompt = range.chunks.size() == 1 && segment.tokens.size() > MAX_DRAFT_TOKENS;
        segment.tile = is_prompt ? PROMPT : rows > options.tiles[NARROW].rows ? WIDE : NARROW;
        segments.push_back(std::move(segment));
    }

    uint32_t rows_of(const Segment& segment) const { return segment.tokens.size() * options.heads_per_kv_head; }

    void split_segments(uint32_t tile) {
        const TileShape& shape = options.tiles[tile];
        uint64_t work = 0;
        for (const Segment& segment : segments) {
            if (segment.tile == tile)
                work += uint64_t(divide_up(rows_of(segment), shape.rows)) * (segment.end - segment.begin);
        }
        const uint32_t wanted = std::max(divide_up(work, shape.workgroups), MIN_TILES_A_PIECE * shape.cells);
        for (Segment& segment : segments) {
            if (segment.tile != tile) continue;
            const uint32_t length = segment.end - segment.begin;
            const uint32_t pieces = std::clamp((length + wanted / 2) / wanted, 1u, MAX_PIECES);
            segment.piece_length = GGML_PAD(divide_up(length, pieces), shape.cells);
            segment.pieces = divide_up(length, segment.piece_length);
        }
    }

    void assign_slots() {
        std::vector<uint32_t> counts(layout.windows.size());
        for (const Segment& segment : segments) {
            for (uint32_t token : segment.tokens) counts[token] += segment.pieces;
        }
        std::array<std::vector<Entry>, 2> merges;
        next_slots.resize(counts.size());
        for (const Chunk& chunk : layout.chunks) {
            if (chunk.tokens >= options.gather_from && chunk.cells > 0) continue;
            for (uint32_t token = chunk.first_token; token < chunk.first_token + chunk.tokens; ++token) {
                merges[counts[token] > FEW_SLOTS].push_back({token, plan.slots, counts[token]});
                next_slots[token] = plan.slots;
                plan.slots += counts[token];
            }
        }
        plan.merges = {append(merges[0]), append(merges[1])};
    }

    void add_items(const Segment& segment, std::vector<Entry>& items) const {
        const uint32_t first_token = plan.table.size() - plan.tokens;
        const uint32_t tile_rows = options.tiles[segment.tile].rows;
        for (uint32_t piece = 0; piece < segment.pieces; ++piece) {
            for (uint32_t row = 0; row < rows_of(segment); row += tile_rows) {
                const uint32_t rows = std::min(tile_rows, rows_of(segment) - row);
                const Window seen = seen_by(segment, row, rows);
                const uint32_t start = segment.begin + piece * segment.piece_length;
                const uint32_t end = std::min({start + segment.piece_length, segment.end, seen.end});
                const uint32_t begin = std::min(std::max(start, seen.begin), end);
                items.push_back({first_token, row, rows, piece});
                items.push_back({segment.list_start + begin, segment.list_start + end});
            }
        }
    }

    Window seen_by(const Segment& segment, uint32_t first_row, uint32_t rows) const {
        Window seen{UINT32_MAX, 0};
        const uint32_t last = (first_row + rows - 1) / options.heads_per_kv_head;
        for (uint32_t i = first_row / options.heads_per_kv_head; i <= last; ++i) {
            const Window window = layout.windows[segment.tokens[i]];
            seen = {std::min(seen.begin, window.begin), std::max(seen.end, window.end)};
        }
        return seen;
    }

    void add_tokens(const Segment& segment) {
        for (uint32_t token : segment.tokens) {
            const Window window = layout.windows[token];
            plan.table.push_back(
                {token, segment.list_start + window.begin, segment.list_start + window.end, next_slots[token]});
            next_slots[token] += segment.pieces;
        }
    }

    const BatchLayout& layout;
    const PlanOptions& options;
    AttentionPlan plan{};
    std::vector<uint32_t> list_starts;
    std::vector<Segment> segments;
    std::vector<uint32_t> next_slots;
};

}  // namespace

AttentionPlan plan_attention(const BatchLayout& layout, const PlanOptions& options) {
    return Planner(layout, options).run();
}

}  // namespace engine
