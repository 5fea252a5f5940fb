// Moves 32-bit words between the lanes of AVX-512 vectors.
#pragma once

#include <immintrin.h>

namespace engine {

constexpr int LANES = 16;

/** Words 0, 2, 4 and so on of two vectors laid end to end. */
inline __m512i even_words(__m512i first, __m512i second) {
    const __m512i places = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    return _mm512_permutex2var_epi32(first, places, second);
}

inline __m512i odd_words(__m512i first, __m512i second) {
    const __m512i places = _mm512_setr_epi32(1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
    return _mm512_permutex2var_epi32(first, places, second);
}

/** Lane i of the result is the sum of all the lanes of `vectors[i]`, which are overwritten. */
inline __m512 sum_each(__m512 (&vectors)[LANES]) {
#pragma GCC unroll 4
    for (int count = LANES / 2; count > 0; count /= 2) {
#pragma GCC unroll 8
        for (int i = 0; i < count; ++i) {
            const __m512i first = __m512i(vectors[2 * i]), second = __m512i(vectors[2 * i + 1]);
            vectors[i] = __m512(even_words(first, second)) + __m512(odd_words(first, second));
        }
    }
    return vectors[0];
}

/** Reads 32 bytes of each of 16 rows. Lane r of `words[w]` is then word w of row r. */
inline void load_transposed(const void* first_row, size_t stride, __m512i (&words)[8]) {
    const auto row = [&](int index) {
        return _mm256_loadu_si256(
            reinterpret_cast<const __m256i*>(static_cast<const char*>(first_row) + index * stride));
    };
#pragma GCC unroll 8
    for (int i = 0; i < 8; ++i) words[i] = _mm512_inserti64x4(_mm512_castsi256_si512(row(2 * i)), row(2 * i + 1), 1);
    // Each round moves the lowest bit of a word's place to the top, and a row's three lowest bits are its word's.
#pragma GCC unroll 3
    for (int round = 0; round < 3; ++round) {
        __m512i parted[8];
#pragma GCC unroll 4
        for (int i = 0; i < 4; ++i) {
            parted[i] = even_words(words[2 * i], words[2 * i + 1]);
            parted[i + 4] = odd_words(words[2 * i], words[2 * i + 1]);
        }
#pragma GCC unroll 8
        for (int i = 0; i < 8; ++i) words[i] = parted[i];
    }
}

}  // namespace engine
