// Multiplies a tile of weights with tokens' inputs, in eight-bit integers.
#pragma once

#include <cstring>

#include "weights.h"

namespace engine {

/** One token's inputs to a tile. Each is `scale * quant`, with one scale for each `GROUP` of them. */
template <int GROUP>
struct InputTile {
    int8_t quants[TILE_COLUMNS];
    float scales[TILE_COLUMNS / GROUP];
    /** The sum of a group's quants, which is what a weight's min multiplies. */
    float sums[TILE_COLUMNS / GROUP];
};

template <int GROUP>
void quantize_inputs(const float* values, int groups, InputTile<GROUP>& tile) {
    for (int group = 0; group < groups; ++group) {
        const int start = group * GROUP;
        // Compared as integers, a NaN is the largest, and so reaches the result by way of the scale.
        __m512i magnitudes = _mm512_setzero_si512();
        for (int at = start; at < start + GROUP; at += LANES) {
            magnitudes = _mm512_max_epi32(magnitudes, __m512i(_mm512_abs_ps(_mm512_loadu_ps(values + at))));
        }
        const float largest = _mm_cvtss_f32(__m128(_mm_cvtsi32_si128(_mm512_reduce_max_epi32(magnitudes))));
        const float inverse = largest > 0 ? 127 / largest : 0;
        __m512i sums = _mm512_setzero_si512();
        for (int at = start; at < start + GROUP; at += LANES) {
            const __m512i quants = _mm512_cvtps_epi32(_mm512_loadu_ps(values + at) * inverse);
            _mm_storeu_si128(reinterpret_cast<__m128i*>(tile.quants + at), _mm512_cvtepi32_epi8(quants));
            sums = _mm512_add_epi32(sums, quants);
        }
        tile.scales[group] = largest / 127;
        tile.sums[group] = float(_mm512_reduce_add_epi32(sums));
    }
}

/** Adds the products for `TOKENS` tokens to their `totals`. `which` says where each token lies among the `inputs`. */
template <int TOKENS, int GROUP>
void add_products(const WeightTile<GROUP>& weights, int groups, const InputTile<GROUP>* inputs, const int32_t* which,
                  __m512* totals) {
    const InputTile<GROUP>* tokens[TOKENS];
    __m512 sums[TOKENS];
#pragma GCC unroll 8
    for (int t = 0; t < TOKENS; ++t) {
        tokens[t] = inputs + which[t];
        sums[t] = totals[t];
    }
    for (int group = 0; group < groups; ++group) {
        __m512i dots[TOKENS] = {};
#pragma GCC unroll 8
        for (int step = 0; step < GROUP / 4; ++step) {
            const int word = group * (GROUP / 4) + step;
#pragma GCC unroll 8
            for (int t = 0; t < TOKENS; ++t) {
                int32_t four;
                memcpy(&four, tokens[t]->quants + 4 * word, sizeof(four));
                dots[t] = _mm512_dpbusd_epi32(dots[t], weights.quants[word], _mm512_set1_epi32(four));
            }
        }
#pragma GCC unroll 8
        for (int t = 0; t < TOKENS; ++t) {
            const __m512 offset = weights.mins[group] * tokens[t]->sums[group];
            const __m512 dot = _mm512_fmsub_ps(_mm512_cvtepi32_ps(dots[t]), weights.scales[group], offset);
            sums[t] = _mm512_fmadd_ps(dot, _mm512_set1_ps(tokens[t]->scales[group]), sums[t]);
        }
    }
#pragma GCC unroll 8
    for (int t = 0; t < TOKENS; ++t) totals[t] = sums[t];
}

/** The same for any number of tokens, as many at once as keep the processor's multipliers busy. */
template <int GROUP, int AT_ONCE = 6>
void add_all_products(const WeightTile<GROUP>& weights, int groups, const InputTile<GROUP>* inputs,
                      const int32_t* which, int count, __m512* totals) {
    int done = 0;
    for (; done + AT_ONCE <= count; done += AT_ONCE) {
        add_products<AT_ONCE>(weights, groups, inputs, which + done, totals + done);
    }
    if constexpr (AT_ONCE > 1) {
        if (done == count) return;
        add_all_products<GROUP, AT_ONCE - 1>(weights, groups, inputs, which + done, count - done, totals + done);
    }
}

}  // namespace engine
