#include "sparse-attention.h"

#include <numeric>

#include "exports.h"

namespace engine {
namespace {

// The indexer's operands are small whole numbers. Every device then computes the same scores exactly, and many tie.
float small_number(uint32_t operand, int64_t column, int64_t row) {
    uint32_t hash = (uint32_t(row) * 1021 + uint32_t(column)) * 2654435761u + operand;
    hash = (hash ^ hash >> 15) * 2246822519u;
    return float((hash >> 20) % 5) - 2;
}

enum Operand { QUERIES, KEYS, WEIGHTS };

struct Batch {
    Choice choice{};
    std::vector<Sight> sights;
    std::vector<int32_t> table;
    int64_t cells = 0;
};

// Each of `chunks` is a sequence's length and its new tokens. Cells and keys lie in the reverse of their order.
Batch batch_of(const Json& operation) {
    Batch batch;
    Choice& choice = batch.choice;
    choice.budget = operation.at("budget");
    choice.block = operation.at("block");
    choice.most_recent = choice.block - 1;
    for (const Json& chunk : operation.at("chunks")) {
        batch.cells += int64_t(chunk.at(0));
        choice.tokens += uint32_t(chunk.at(1));
        choice.most_blocks = std::max(choice.most_blocks, uint32_t(chunk.at(0)) / choice.block);
    }
    batch.table.resize(Sight::WORDS * choice.tokens);
    int32_t next_cell = batch.cells;
    for (const Json& chunk : operation.at("chunks")) {
        const int32_t length = chunk.at(0), block = choice.block, keys = batch.table.size(),
                      members = keys + length / block;
        for (int32_t i = 0; i < length / block; ++i) batch.table.push_back(next_cell - 1 - i);
        for (int32_t i = 0; i < length; ++i) batch.table.push_back(--next_cell);
        for (int32_t depth = length - int32_t(chunk.at(1)) + 1; depth <= length; ++depth) {
            batch.sights.push_back({depth / block, keys, members, members + depth - depth % block, depth % block});
        }
    }
    std::memcpy(batch.table.data(), batch.sights.data(), batch.sights.size() * sizeof(Sight));
    return batch;
}

// For each token and each cell, whether the token reads it.
std::vector<bool> chosen_cells(const Batch& batch, const Json& indexer) {
    const int64_t heads = indexer.at("heads"), size = indexer.at("headSize");
    const bool weighted = indexer.value("weighted", false);
    std::vector<bool> chosen(batch.sights.size() * batch.cells);
    for (size_t token = 0; token < batch.sights.size(); ++token) {
        const Sight& sight = batch.sights[token];
        std::vector<float> scores(sight.blocks);
        for (int32_t block = 0; block < sight.blocks; ++block) {
            for (int64_t head = 0; head < heads; ++head) {
                float product = 0;
                for (int64_t i = 0; i < size; ++i) {
                    product += small_number(QUERIES, i, token * heads + head) *
                               small_number(KEYS, i, batch.table[sight.keys + block]);
                }
                scores[block] += (weighted ? small_number(WEIGHTS, head, token) : 1) * std::max(product, 0.0f);
            }
        }
        std::vector<int32_t> blocks(sight.blocks);
        std::iota(blocks.begin(), blocks.end(), 0);
        std::stable_sort(blocks.begin(), blocks.end(), [&](int32_t a, int32_t b) { return scores[a] > scores[b]; });
        blocks.resize(std::min<size_t>(blocks.size(), batch.choice.budget));
        const auto choose = [&](int32_t place, int32_t count) {
            for (int32_t i = 0; i < count; ++i) chosen[token * batch.cells + batch.table[place + i]] = true;
        };
        for (const int32_t block : blocks) choose(sight.members + block * batch.choice.block, batch.choice.block);
        choose(sight.recent, sight.recent_count);
    }
    return chosen;
}

ggml_tensor* lists_for(Operands& operands, const Batch& batch, const Json& indexer) {
    const int64_t heads = indexer.at("heads"), size = indexer.at("headSize"), tokens = batch.choice.tokens;
    const auto numbers = [&](Operand operand, ggml_type type, Operands::Shape shape) {
        return operands.computed(type, shape,
                                 [&](int64_t column, int64_t row) { return small_number(operand, column, row); });
    };
    ChoiceOperands all{operands.integers(batch.table)};
    if (batch.choice.needs_scores()) {
        all.queries = numbers(QUERIES, GGML_TYPE_F32, {size, heads, tokens});
        all.keys = numbers(KEYS, GGML_TYPE_F16, {size, batch.cells, 1});
        if (indexer.value("weighted", false)) all.weights = numbers(WEIGHTS, GGML_TYPE_F32, {heads, tokens, 1});
    }
    return choose_cells(operands.context(), batch.choice, all);
}

}  // namespace

ggml_tensor* sparse_attention(Operands& operands, const Json& operation, bool fused) {
    const Batch batch = batch_of(operation);
    const int64_t tokens = batch.choice.tokens;
    const AttentionOperands heads = attention_operands(operands, operation, tokens, batch.cells);
    if (fused) {
        operands.layout = listed_layout(batch.choice, batch.sights.data());
        return listed_attention(operands.context(), heads.q, heads.k, heads.v, heads.sinks,
                                {&operands.layout, heads.scale, 0},
                                lists_for(operands, batch, operation.at("indexer")));
    }
    return masked_attention(operands, heads, chosen_cells(batch, operation.at("indexer")), 0);
}

}  // namespace engine
