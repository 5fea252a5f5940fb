// Attention over a chosen part of a sequence, as in Qwen3.8-Flash-Next and DeepSeek V4. It takes two operations. A
// `Choice` scores the blocks of cells that a token can see and lists the cells of the best. Paged attention then reads
// each token's list.
#pragma once

#include "paged-attention.h"

namespace engine {

/**
 * What one token can read. A choice's table starts with one of these for each token. `keys`, `members` and `recent` are
 * places in the rest of that table, which holds lists of rows. `shaders/sight.glsl` agrees.
 */
struct Sight {
    /** How many blocks it sees. */
    int32_t blocks;
    /** The list of the indexer's key for each block, and the list of each block's cells. */
    int32_t keys, members;
    /** The cells that it reads in any case. */
    int32_t recent, recent_count;

    static constexpr size_t WORDS = 5;
};

/**
 * A block's score is the sum over the indexer's heads of weight * max(query . key, 0). Of blocks that tie, the earlier
 * are chosen. The result has a list of `width` places for each token: its chosen blocks' cells in their order, and then
 * its recent cells. Room for a GPU's scores follows.
 */
struct Choice {
    static constexpr uint64_t TAG = 0x656369686f636565;
    /** A GPU scores so many tokens together. */
    static constexpr uint32_t TILE = 64;

    uint32_t tokens;
    /** The most blocks that a token reads, and the cells of a block. */
    uint32_t budget, block;
    /** No token sees more blocks, or more recent cells. */
    uint32_t most_blocks, most_recent;

    bool needs_scores() const { return most_blocks > budget; }
    uint32_t width() const { return std::min(budget, most_blocks) * block + most_recent; }
    uint32_t length(const Sight& sight) const {
        return std::min<uint32_t>(sight.blocks, budget) * block + sight.recent_count;
    }

    /** The tokens that are scored at a time, which keeps the scores of a deep prompt within 64 MiB. */
    uint32_t slice() const { return std::min(tokens, std::max((1u << 24) / most_blocks / TILE, 1u) * TILE); }
    /** The room for one token's scores. It is a multiple of four, since a GPU loads four scores at a time. */
    uint32_t scores_width() const { return GGML_PAD(most_blocks, 4); }
    size_t scores_offset() const { return GGML_PAD(size_t(tokens) * width(), 4); }
    size_t size() const { return scores_offset() + (needs_scores() ? size_t(slice()) * scores_width() : 0); }
};

/** A choice that needs no scores has only the table. */
struct ChoiceOperands {
    ggml_tensor* table;
    /** [head size, heads, tokens], and [head size, rows]. */
    ggml_tensor *queries, *keys;
    /** [heads, tokens], or null if all are 1. */
    ggml_tensor* weights;

    static ChoiceOperands of(const ggml_tensor* node) {
        return {node->src[0], node->src[1], node->src[2], node->src[3]};
    }
    OperandList list() const { return {table, queries, keys, weights}; }
};

/**
 * The layout by which paged attention reads a choice's lists. A chunk's one extent is of places in those. Each token is
 * a chunk, except that tokens which still read all of their sequence share the list of the last of them.
 */
inline BatchLayout listed_layout(const Choice& choice, const Sight* sights) {
    const auto reads_all = [&](const Sight& sight) {
        return uint32_t(sight.blocks) <= choice.budget &&
               sight.recent == sight.members + sight.blocks * int(choice.block);
    };
    BatchLayout layout;
    for (uint32_t token = 0; token < choice.tokens; ++token) {
        const Sight& own = sights[token];
        const uint32_t length = choice.length(own);
        const bool continues = token > 0 && reads_all(own) && reads_all(sights[token - 1]) &&
                               own.members == sights[token - 1].members && length >= layout.chunks.back().cells;
        if (!continues) layout.chunks.push_back({token, 0, {}, 0});
        Chunk& chunk = layout.chunks.back();
        chunk = {chunk.first_token, chunk.tokens + 1, {{token * choice.width(), length}}, length};
        layout.windows.push_back({0, length});
    }
    return layout;
}

}  // namespace engine
