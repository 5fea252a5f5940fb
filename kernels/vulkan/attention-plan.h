// Cuts a batch's attention into workgroups of similar size. It looks at lengths and at which cells are shared, and
// never at where cells lie, so a sequence that runs alone gets the same sums wherever it is.
#pragma once

#include <array>

#include "paged-attention.h"

namespace engine {

struct TileShape {
    uint32_t rows;
    uint32_t cells;
    /** How many workgroups for each KV head fill the device. */
    uint32_t workgroups;
};

/** The tiles: one for decoding, one for drafts and shared prefixes, and one for prompts. */
enum Tile : uint32_t { NARROW, WIDE, PROMPT, TILE_COUNT };

struct PlanOptions {
    uint32_t heads_per_kv_head;
    std::array<TileShape, TILE_COUNT> tiles;
    /** Chunks of at least this many tokens are left out, to attend over a copy of their cells. */
    uint32_t gather_from;
    /** Whether another operation has listed the cells. A chunk's one extent is then its part of that list. */
    bool listed;
};

/** Entries of the table. */
struct Span {
    uint32_t first;
    uint32_t count;
};

struct GatheredChunk {
    const Chunk* chunk;
    uint32_t list_start;
    /** Its tokens' entries: {begin, end} within its cells. */
    uint32_t windows;
};

/** All places are in one list that holds each chunk's cells in turn. A slot holds a partial sum for each head. */
struct AttentionPlan {
    /** What the shaders read. It starts with the extents, two an entry: {place, cell}. */
    std::vector<std::array<uint32_t, 4>> table;
    uint32_t extents;
    uint32_t list_length;
    /** Where the tokens start: {token, first place, end, first slot}. */
    uint32_t tokens;
    /** For each tile, two entries a workgroup: {first token, first row, rows, slot after the first}, {place, end}. */
    std::array<Span, TILE_COUNT> items;
    /** Tokens with up to `FEW_SLOTS`, then the others: {token, first slot, slots}. */
    std::array<Span, 2> merges;
    uint32_t slots;
    std::vector<GatheredChunk> gathered;
};

constexpr uint32_t FEW_SLOTS = 8;

AttentionPlan plan_attention(const BatchLayout& layout, const PlanOptions& options);

}  // namespace engine
