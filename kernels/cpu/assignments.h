#pragma once

#include <algorithm>
#include <numeric>

#include "work.h"

namespace engine {

/** Which row of a product's inputs makes which row of its result, by expert. A dense matrix is one expert. */
struct Assignments {
    /** In place of an expert, it asks for a row of zeros. */
    static constexpr int32_t SKIPPED = -1;

    /** How many experts have any entries, and which. */
    int32_t* busy_count;
    int32_t* busy;
    /** Where each expert's entries start, and then where the last one's end. */
    int32_t* starts;
    int32_t* inputs;
    int32_t* results;

    static size_t size(const ggml_tensor* node) {
        return GGML_PAD(2 * (node->src[0]->ne[2] + 1 + ggml_nrows(node)) * sizeof(int32_t), CACHE_LINE);
    }

    Assignments(const ggml_tensor* node, char* memory)
        : busy_count(reinterpret_cast<int32_t*>(memory)),
          busy(busy_count + 1),
          starts(busy + node->src[0]->ne[2]),
          inputs(starts + node->src[0]->ne[2] + 1),
          results(inputs + ggml_nrows(node)) {}

    void fill(const ggml_tensor* node) const {
        const ggml_tensor* ids = node->op == GGML_OP_MUL_MAT_ID ? node->src[2] : nullptr;
        const int64_t experts = node->src[0]->ne[2], choices = node->ne[1], inputs_a_token = node->src[1]->ne[1];
        const int64_t rows = ggml_nrows(node);
        const auto expert_of = [&](int64_t row) {
            if (!ids) return 0;
            const char* id = static_cast<char*>(ids->data) + row % choices * ids->nb[0] + row / choices * ids->nb[1];
            const int32_t expert = *reinterpret_cast<const int32_t*>(id);
            GGML_ASSERT(expert >= SKIPPED && expert < experts);
            return expert;
        };
        std::fill_n(starts, experts + 1, 0);
        for (int64_t row = 0; row < rows; ++row) {
            if (expert_of(row) == SKIPPED) {
                std::fill_n(static_cast<float*>(node->data) + row * node->ne[0], node->ne[0], 0.0f);
            } else {
                ++starts[expert_of(row)];
            }
        }
        *busy_count = 0;
        for (int32_t expert = 0; expert < experts; ++expert) {
            if (starts[expert]) busy[(*busy_count)++] = expert;
        }
        // A counting sort: each start begins as its expert's end, and moves back with every entry.
        std::partial_sum(starts, starts + experts + 1, starts);
        for (int64_t row = rows - 1; row >= 0; --row) {
            if (expert_of(row) == SKIPPED) continue;
            const int32_t entry = --starts[expert_of(row)];
            inputs[entry] = row / choices * inputs_a_token + row % choices % inputs_a_token;
            results[entry] = row;
        }
    }
};

}  // namespace engine
