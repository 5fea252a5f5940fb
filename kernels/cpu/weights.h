// Decodes 16 rows of quantized weights, a row to each lane, into the form that VNNI's dot products take.
#pragma once

#include <cstdint>

#include "lanes.h"
#include "repack.h"

namespace engine {

constexpr int TILE_COLUMNS = QK_K;

/** `GROUP` columns of 16 rows. A weight is `scale * quant - min`. */
template <int GROUP>
struct WeightGroup {
    /** Each lane holds four columns, as unsigned bytes. */
    __m512i quants[GROUP / 4];
    __m512 scale;
    __m512 min;
    /** Its place in its tile. */
    int index;

    // Both leave the quants unset, since clearing them would take as long as decoding them.
    WeightGroup() {}
    WeightGroup(__m512 scale, __m512 min, int index) : scale(scale), min(min), index(index) {}
};

/** Up to `TILE_COLUMNS` of 16 rows, which lie together in memory. */
struct Tile {
    const char* rows;
    size_t row_bytes;
    int64_t index;
    int groups;

    /** Its blocks in the row, or in the eight interleaved rows, that start at `row`. */
    template <class Block, int BLOCK_COLUMNS>
    const Block* blocks(int row = 0) const {
        return reinterpret_cast<const Block*>(rows + row * row_bytes) + index * (TILE_COLUMNS / BLOCK_COLUMNS);
    }
};

inline __m512i low_nibbles(__m512i bytes) { return bytes & _mm512_set1_epi8(0x0f); }
inline __m512i high_nibbles(__m512i bytes) { return low_nibbles(_mm512_srli_epi32(bytes, 4)); }

inline __m512 widen_halves(const ggml_half* first_eight, const ggml_half* second_eight) {
    return _mm512_cvtph_ps(_mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(second_eight),
                                               reinterpret_cast<const __m128i*>(first_eight)));
}

/** Splits eight bytes of each row, which are 16 nibbles, into two words of `low` and two of `high`. */
inline void split_nibbles(__m512i first_rows, __m512i second_rows, __m512i* low, __m512i* high) {
    const __m512i even = even_words(first_rows, second_rows), odd = odd_words(first_rows, second_rows);
    low[0] = low_nibbles(even);
    low[1] = low_nibbles(odd);
    high[0] = high_nibbles(even);
    high[1] = high_nibbles(odd);
}

// Each format's `for_each_group` calls `use` with the groups of its tile, always in the same order.

/** As llama.cpp repacks it: eight rows interleaved by eight bytes, with each nibble's top bit flipped. */
struct RepackedQ4_0 : Tile {
    static constexpr int GROUP = QK4_0;

    template <class Use>
    void for_each_group(const Use& use) const {
        const block_q4_0x8 *first = blocks<block_q4_0x8, QK4_0>(), *second = blocks<block_q4_0x8, QK4_0>(8);
        const __m512i flipped = _mm512_set1_epi8(char(0x88));
        for (int index = 0; index < groups; ++index) {
            const __m512 scale = widen_halves(first[index].d, second[index].d);
            WeightGroup<GROUP> group{scale, scale * 8.0f, index};
            for (int part = 0; part < 2; ++part) {
                split_nibbles(_mm512_loadu_si512(first[index].qs + 64 * part) ^ flipped,
                              _mm512_loadu_si512(second[index].qs + 64 * part) ^ flipped, group.quants + 2 * part,
                              group.quants + 4 + 2 * part);
            }
            use(group);
        }
    }
};

/** As llama.cpp repacks it: eight rows interleaved by eight bytes, and twelve bytes of scales for each group. */
struct RepackedQ4_K : Tile {
    static constexpr int GROUP = 32;

    template <class Use>
    void for_each_group(const Use& use) const {
        const block_q4_Kx8 &first = *blocks<block_q4_Kx8, QK_K>(), &second = *blocks<block_q4_Kx8, QK_K>(8);
        const __m512 scale = widen_halves(first.d, second.d), min = widen_halves(first.dmin, second.dmin);
        const auto widen = [](__m128i bytes) { return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes)); };
        const auto scaled = [&](int index) {
            const __m128i a = scales_and_mins(first.scales + 12 * index),
                          b = scales_and_mins(second.scales + 12 * index);
            return WeightGroup<GROUP>{scale * widen(_mm_unpacklo_epi64(a, b)), min * widen(_mm_unpackhi_epi64(a, b)),
                                      index};
        };
        // 32 bytes of a row hold one group in their low nibbles and the next in their high ones.
        for (int pair = 0; pair < 4; ++pair) {
            WeightGroup<GROUP> low = scaled(2 * pair), high = scaled(2 * pair + 1);
            for (int part = 0; part < 4; ++part) {
                const int at = 64 * (4 * pair + part);
                split_nibbles(_mm512_loadu_si512(first.qs + at), _mm512_loadu_si512(second.qs + at),
                              low.quants + 2 * part, high.quants + 2 * part);
            }
            use(low);
            use(high);
        }
    }

    /**
     * Eight scales and then eight mins, of six bits each. The first four of each kind fill the low bits of a word. The
     * others have four bits in the third word, and two at the top of those bytes.
     */
    static __m128i scales_and_mins(const uint8_t* packed) {
        const __m128i words = _mm_loadu_si128(reinterpret_cast<const __m128i*>(packed));
        const __m128i low =
            _mm_srlv_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(2, 1, 2, 0)), _mm_setr_epi32(0, 0, 0, 4));
        const __m128i top = _mm_srli_epi32(_mm_shuffle_epi32(words, _MM_SHUFFLE(1, 1, 0, 0)), 2);
        return (low & _mm_set1_epi64x(0x0f0f0f0f3f3f3f3f)) | (top & _mm_set1_epi64x(0x3030303000000000));
    }
};

struct PlainQ8_0 : Tile {
    static constexpr int GROUP = QK8_0;

    template <class Use>
    void for_each_group(const Use& use) const {
        ggml_half scales[TILE_COLUMNS / GROUP][LANES];
        for (int index = 0; index < groups; ++index) {
            for (int row = 0; row < LANES; ++row) scales[index][row] = blocks<block_q8_0, QK8_0>(row)[index].d;
        }
        for (int index = 0; index < groups; ++index) {
            const __m512 scale = widen_halves(scales[index], scales[index] + 8);
            WeightGroup<GROUP> group{scale, scale * 128.0f, index};
            load_transposed(blocks<block_q8_0, QK8_0>()[index].qs, row_bytes, group.quants);
            // Flipping a signed byte's top bit adds 128.
            for (__m512i& quants : group.quants) quants ^= _mm512_set1_epi8(char(0x80));
            use(group);
        }
    }
};

struct PlainQ6_K : Tile {
    static constexpr int GROUP = 16;

    template <class Use>
    void for_each_group(const Use& use) const {
        const block_q6_K& block = *blocks<block_q6_K, QK_K>();
        // A block's last 32 bytes end with a signed byte for each group, and then the block's scale.
        __m512i last[8];
        load_transposed(reinterpret_cast<const char*>(&block + 1) - 32, row_bytes, last);
        const __m512 block_scale = _mm512_cvtph_ps(_mm512_cvtepi32_epi16(_mm512_srli_epi32(last[7], 16)));
        const auto scaled = [&](int index) {
            const int byte = 14 + index;
            const __m512i factor = _mm512_srai_epi32(_mm512_slli_epi32(last[byte / 4], 24 - byte % 4 * 8), 24);
            const __m512 scale = block_scale * _mm512_cvtepi32_ps(factor);
            return WeightGroup<GROUP>{scale, scale * 32.0f, index};
        };
        // Of 128 columns, each run of 32 has a nibble in one half of 64 bytes, and two more bits in each of 32 others.
        for (int half = 0; half < 2; ++half) {
            __m512i tops[8], nibbles[8];
            load_transposed(block.qh + 32 * half, row_bytes, tops);
#pragma GCC unroll 2
            for (int run = 0; run < 2; ++run) {
                load_transposed(block.ql + 64 * half + 32 * run, row_bytes, nibbles);
#pragma GCC unroll 2
                for (int part = 0; part < 2; ++part) {
                    WeightGroup<GROUP> low = scaled(8 * half + 2 * run + part), high = scaled(low.index + 4);
                    for (int i = 0; i < 4; ++i) {
                        const __m512i top = _mm512_srli_epi32(tops[4 * part + i], 2 * run),
                                      two_bits = _mm512_set1_epi8(0x30);
                        low.quants[i] = low_nibbles(nibbles[4 * part + i]) | (_mm512_slli_epi32(top, 4) & two_bits);
                        high.quants[i] = high_nibbles(nibbles[4 * part + i]) | (top & two_bits);
                    }
                    use(low);
                    use(high);
                }
            }
        }
    }
};

/** A tile that is decoded once, for more tokens than are multiplied at a time. */
template <int COLUMNS>
struct DecodedTile {
    static constexpr int GROUP = COLUMNS;

    WeightGroup<GROUP> decoded[TILE_COLUMNS / GROUP];
    int groups = 0;

    template <class Use>
    void for_each_group(const Use& use) const {
        for (int index = 0; index < groups; ++index) use(decoded[index]);
    }
};

}  // namespace engine
