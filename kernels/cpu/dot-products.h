// Multiplies a tile of weights with tokens' inputs, in eight-bit integers.
#pragma once

#include <cstring>

#include "prefetcher.h"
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

/** So many keep the processor's multipliers busy, and fit its registers. */
constexpr int TOKENS_AT_ONCE = 8;

/** Some tokens' inputs to one tile, and their running results for its 16 rows. */
template <int GROUP>
struct TileTokens {
    const InputTile<GROUP>* inputs;
    /** Where each token lies among the inputs. */
    const int32_t* places;
    __m512* totals;
};

template <int TOKENS, class Weights>
[[gnu::flatten]] void add_products(const Weights& weights, const TileTokens<Weights::GROUP>& tokens, int first,
                                   Prefetcher& ahead) {
    constexpr int GROUP = Weights::GROUP;
    // With few tokens, a single chain of dot products would wait on itself.
    constexpr int CHAINS = TOKENS <= 2 ? 2 : 1;
    const InputTile<GROUP>* inputs[TOKENS];
    __m512 sums[TOKENS];
    for (int t = 0; t < TOKENS; ++t) {
        inputs[t] = tokens.inputs + tokens.places[first + t];
        sums[t] = tokens.totals[first + t];
    }
    weights.for_each_group([&](const WeightGroup<GROUP>& group) {
        ahead.step();
        __m512i dots[TOKENS][CHAINS] = {};
#pragma GCC unroll 8
        for (int word = 0; word < GROUP / 4; ++word) {
#pragma GCC unroll 8
            for (int t = 0; t < TOKENS; ++t) {
                int32_t four;
                memcpy(&four, inputs[t]->quants + group.index * GROUP + 4 * word, sizeof(four));
                __m512i& dot = dots[t][word % CHAINS];
                dot = _mm512_dpbusd_epi32(dot, group.quants[word], _mm512_set1_epi32(four));
            }
        }
#pragma GCC unroll 8
        for (int t = 0; t < TOKENS; ++t) {
            const __m512i dot = CHAINS == 1 ? dots[t][0] : _mm512_add_epi32(dots[t][0], dots[t][CHAINS - 1]);
            const __m512 product =
                _mm512_fmsub_ps(_mm512_cvtepi32_ps(dot), group.scale, group.min * inputs[t]->sums[group.index]);
            sums[t] = _mm512_fmadd_ps(product, _mm512_set1_ps(inputs[t]->scales[group.index]), sums[t]);
        }
    });
    for (int t = 0; t < TOKENS; ++t) tokens.totals[first + t] = sums[t];
}

/** The same for the tokens from `first` to `end`. */
template <int AT_ONCE = TOKENS_AT_ONCE, class Weights>
void add_products_between(const Weights& weights, const TileTokens<Weights::GROUP>& tokens, int first, int end,
                          Prefetcher& ahead) {
    for (; first + AT_ONCE <= end; first += AT_ONCE) add_products<AT_ONCE>(weights, tokens, first, ahead);
    if constexpr (AT_ONCE > 1) add_products_between<AT_ONCE - 1>(weights, tokens, first, end, ahead);
}

/** Adds a tile's products to the totals of `count` tokens. It steps `ahead` for each group in each round of tokens. */
template <class Format>
[[gnu::flatten]] void multiply_tile(const Format& tile, const TileTokens<Format::GROUP>& tokens, int count,
                                    Prefetcher& ahead) {
    if (count <= TOKENS_AT_ONCE) return add_products_between(tile, tokens, 0, count, ahead);
    DecodedTile<Format::GROUP> once;
    tile.for_each_group([&](const WeightGroup<Format::GROUP>& group) { once.decoded[once.groups++] = group; });
    add_products_between(once, tokens, 0, count, ahead);
}

}  // namespace engine
