// Decodes 16 rows of quantized weights, a row to each lane, into the form that VNNI's dot products take.
#pragma once

#include <cstdint>

#include "lanes.h"
#include "repack.h"

namespace engine {

constexpr int TILE_COLUMNS = QK_K;

/** A weight is `scale * quant - min`, with one scale and min for each `GROUP` columns of a row. */
template <int GROUP>
struct WeightTile {
    /** Each lane holds four columns, as unsigned bytes. */
    __m512i quants[TILE_COLUMNS / 4];
    __m512 scales[TILE_COLUMNS / GROUP];
    __m512 mins[TILE_COLUMNS / GROUP];
};

/** 16 rows of a matrix, which lie together in memory. */
struct Panel {
    const char* data;
    size_t row_bytes;

    /** The blocks of the row, or of the eight interleaved rows, that start at `row`. */
    template <class Block>
    const Block* blocks(int row = 0) const {
        return reinterpret_cast<const Block*>(data + row * row_bytes);
    }
};

inline __m512i low_nibbles(__m512i bytes) { return bytes & _mm512_set1_epi8(0x0f); }
inline __m512i high_nibbles(__m512i bytes) { return low_nibbles(_mm512_srli_epi32(bytes, 4)); }

inline __m512 widen_halves(const ggml_half* first_eight, const ggml_half* second_eight) {
    return _mm512_cvtph_ps(_mm256_loadu2_m128i(reinterpret_cast<const __m128i*>(second_eight),
                                               reinterpret_cast<const __m128i*>(first_eight)));
}

inline __m512 widen_low_halves(__m512i words) { return _mm512_cvtph_ps(_mm512_cvtepi32_epi16(words)); }

/** Splits eight bytes of each row, which are 16 nibbles, into two words of `low` and two of `high`. */
inline void split_nibbles(__m512i first_rows, __m512i second_rows, __m512i* low, __m512i* high) {
    const __m512i even = even_words(first_rows, second_rows), odd = odd_words(first_rows, second_rows);
    low[0] = low_nibbles(even);
    low[1] = low_nibbles(odd);
    high[0] = high_nibbles(even);
    high[1] = high_nibbles(odd);
}

// Each format's `decode` fills the first `groups` of a tile, from `column` on.

/** As llama.cpp repacks it: eight rows interleaved by eight bytes, with each nibble's top bit flipped. */
struct RepackedQ4_0 {
    static constexpr int GROUP = QK4_0;

    static void decode(const Panel& panel, int64_t column, int groups, WeightTile<GROUP>& tile) {
        const block_q4_0x8* first = panel.blocks<block_q4_0x8>() + column / GROUP;
        const block_q4_0x8* second = panel.blocks<block_q4_0x8>(8) + column / GROUP;
        const __m512i flipped = _mm512_set1_epi8(char(0x88));
        for (int group = 0; group < groups; ++group) {
            for (int part = 0; part < 2; ++part) {
                __m512i* quants = tile.quants + 8 * group + 2 * part;
                split_nibbles(_mm512_loadu_si512(first[group].qs + 64 * part) ^ flipped,
                              _mm512_loadu_si512(second[group].qs + 64 * part) ^ flipped, quants, quants + 4);
            }
            tile.scales[group] = widen_halves(first[group].d, second[group].d);
            tile.mins[group] = tile.scales[group] * 8.0f;
        }
    }
};

/** As llama.cpp repacks it: eight rows interleaved by eight bytes, and twelve bytes of scales for each group. */
struct RepackedQ4_K {
    static constexpr int GROUP = 32;

    static void decode(const Panel& panel, int64_t column, int, WeightTile<GROUP>& tile) {
        const block_q4_Kx8& first = panel.blocks<block_q4_Kx8>()[column / QK_K];
        const block_q4_Kx8& second = panel.blocks<block_q4_Kx8>(8)[column / QK_K];
        // 32 bytes of a row hold one group in their low nibbles and the next in their high ones.
        for (int part = 0; part < 16; ++part) {
            __m512i* quants = tile.quants + 16 * (part / 4) + 2 * (part % 4);
            split_nibbles(_mm512_loadu_si512(first.qs + 64 * part), _mm512_loadu_si512(second.qs + 64 * part), quants,
                          quants + 8);
        }
        const __m512 scale = widen_halves(first.d, second.d), min = widen_halves(first.dmin, second.dmin);
        const auto widen = [](__m128i bytes) { return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bytes)); };
        for (int group = 0; group < 8; ++group) {
            const __m128i a = scales_and_mins(first.scales + 12 * group),
                          b = scales_and_mins(second.scales + 12 * group);
            tile.scales[group] = scale * widen(_mm_unpacklo_epi64(a, b));
            tile.mins[group] = min * widen(_mm_unpackhi_epi64(a, b));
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

struct PlainQ8_0 {
    static constexpr int GROUP = QK8_0;

    static void decode(const Panel& panel, int64_t column, int groups, WeightTile<GROUP>& tile) {
        const block_q8_0* blocks = panel.blocks<block_q8_0>() + column / GROUP;
        for (int group = 0; group < groups; ++group) {
            __m512i words[8];
            load_transposed(blocks[group].qs, panel.row_bytes, words);
            // Flipping a signed byte's top bit adds 128.
            for (int i = 0; i < 8; ++i) tile.quants[8 * group + i] = words[i] ^ _mm512_set1_epi8(char(0x80));
            tile.scales[group] = widen_low_halves(load_column(&blocks[group].d, panel.row_bytes));
            tile.mins[group] = tile.scales[group] * 128.0f;
        }
    }
};

struct PlainQ6_K {
    static constexpr int GROUP = 16;

    static void decode(const Panel& panel, int64_t column, int, WeightTile<GROUP>& tile) {
        const block_q6_K& block = panel.blocks<block_q6_K>()[column / QK_K];
        // Of 128 columns, each run of 32 has a nibble in one half of 64 bytes, and two more bits in each of 32 others.
        for (int half = 0; half < 2; ++half) {
            __m512i tops[8], nibbles[8];
            load_transposed(block.qh + 32 * half, panel.row_bytes, tops);
            for (int run = 0; run < 2; ++run) {
                load_transposed(block.ql + 64 * half + 32 * run, panel.row_bytes, nibbles);
                __m512i* quants = tile.quants + 32 * half + 8 * run;
                for (int i = 0; i < 8; ++i) {
                    const __m512i top = _mm512_srli_epi32(tops[i], 2 * run), two_bits = _mm512_set1_epi8(0x30);
                    quants[i] = low_nibbles(nibbles[i]) | (_mm512_slli_epi32(top, 4) & two_bits);
                    quants[i + 16] = high_nibbles(nibbles[i]) | (top & two_bits);
                }
            }
        }
        // The block ends with its scale, so the word that is read starts two bytes before that.
        const __m512 scale = widen_low_halves(_mm512_srli_epi32(load_column(block.scales + 14, panel.row_bytes), 16));
        for (int word = 0; word < 4; ++word) {
            const __m512i four = load_column(block.scales + 4 * word, panel.row_bytes);
            for (int byte = 0; byte < 4; ++byte) {
                const int group = 4 * word + byte;
                const __m512i one = _mm512_srai_epi32(_mm512_slli_epi32(four, 24 - 8 * byte), 24);
                tile.scales[group] = scale * _mm512_cvtepi32_ps(one);
                tile.mins[group] = tile.scales[group] * 32.0f;
            }
        }
    }
};

}  // namespace engine
