// The arithmetic of one query against one tile of cells, whose keys or values have been widened to floats.
#pragma once

#include "lanes.h"
#include "quants.h"
#include "vec.h"

namespace engine {

constexpr int TILE_CELLS = 2 * LANES;

/** A bit for each cell of a tile. */
using Cells = uint32_t;

inline void widen_row(ggml_type type, const char* row, int64_t size, float* floats) {
    if (type == GGML_TYPE_F16) {
        const __m256i* halves = reinterpret_cast<const __m256i*>(row);
        for (int64_t at = 0; at < size; at += LANES)
            _mm512_store_ps(floats + at, _mm512_cvtph_ps(_mm256_loadu_si256(halves++)));
        return;
    }
    for (int64_t at = 0; at < size; at += LANES) {
        const block_q8_0& block = reinterpret_cast<const block_q8_0*>(row)[at / QK8_0];
        const __m128i quants = _mm_loadu_si128(reinterpret_cast<const __m128i*>(block.qs + at % QK8_0));
        _mm512_store_ps(floats + at, _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(quants)) * _cvtsh_ss(block.d));
    }
}

/** The query's dot product with each of 16 keys. */
inline __m512 dot_keys(const float* query, const float* keys, int64_t size) {
    __m512 sums[LANES] = {};
    for (int64_t at = 0; at < size; at += LANES) {
        const __m512 part = _mm512_loadu_ps(query + at);
#pragma GCC unroll 16
        for (int cell = 0; cell < LANES; ++cell) {
            sums[cell] = _mm512_fmadd_ps(part, _mm512_load_ps(keys + cell * size + at), sums[cell]);
        }
    }
    return sum_each(sums);
}

inline __m512 soft_cap(__m512 scores, float cap) {
    const __m512 tanh = 1.0f - 2.0f / (ggml_v_expf(scores * (2 / cap)) + 1.0f);
    return tanh * cap;
}

/** A softmax that takes its scores a tile at a time. */
struct RunningSoftmax {
    /** The weights of the latest tile. Like `total`, they are relative to the weight of `largest`. */
    alignas(64) float weights[TILE_CELLS];
    float largest;
    float total;
    /** What the sums of earlier tiles must be multiplied with, since `largest` has grown. */
    float rescale;

    void add(__m512 first, __m512 second) {
        const float grown = std::max(largest, _mm512_reduce_max_ps(_mm512_max_ps(first, second)));
        rescale = grown == largest ? 1 : expf(largest - grown);
        largest = grown;
        first = ggml_v_expf(first - largest);
        second = ggml_v_expf(second - largest);
        total = total * rescale + _mm512_reduce_add_ps(first + second);
        _mm512_store_ps(weights, first);
        _mm512_store_ps(weights + LANES, second);
    }
};

/** Adds the weighted values to `sums`, from column `at` on. A hidden cell is not read, since it may hold NaN. */
template <int VECTORS = 8>
void add_values(const RunningSoftmax& softmax, Cells visible, const float* values, int64_t size, float* sums,
                int64_t at = 0) {
    for (; at + VECTORS * LANES <= size; at += VECTORS * LANES) {
        __m512 parts[VECTORS];
#pragma GCC unroll 8
        for (int i = 0; i < VECTORS; ++i) parts[i] = _mm512_load_ps(sums + at + i * LANES) * softmax.rescale;
        for (Cells left = visible; left; left &= left - 1) {
            const int cell = __builtin_ctz(left);
            const __m512 weight = _mm512_set1_ps(softmax.weights[cell]);
#pragma GCC unroll 8
            for (int i = 0; i < VECTORS; ++i) {
                parts[i] = _mm512_fmadd_ps(weight, _mm512_load_ps(values + cell * size + at + i * LANES), parts[i]);
            }
        }
#pragma GCC unroll 8
        for (int i = 0; i < VECTORS; ++i) _mm512_store_ps(sums + at + i * LANES, parts[i]);
    }
    if constexpr (VECTORS > 1) add_values<VECTORS / 2>(softmax, visible, values, size, sums, at);
}

}  // namespace engine
