// Reads ggml's block formats in units of 32 values. `fetchUnit` only starts loads and `decodeOctet` only computes, so
// that a shader can work on one unit while the next ones arrive.
//
// One mask takes two values from a word at once, bytes 0 and 2 or 1 and 3. So every four values come out in the order
// 0, 2, 1, 3, and what they are multiplied with must be in that order too.
//
// The shader defines `readWord(source, index)` and `readQuad(source, index)`, of 4 and 16 bytes.
#include "units.glsl"

struct Unit {
    uint words[16];
    // Blocks are aligned to two bytes only, and this one starts in the middle of a word.
    bool odd;
};

uint blockOffset(uint type, uint unit) {
    if (type == Q4_0) return 18 * unit;
    if (type == Q8_0) return 34 * unit;
    return (type == Q2_K ? 84 : type == Q3_K ? 110 : type == Q4_K ? 144 : type == Q5_K ? 176 : 210) * (unit / 8);
}

#define FETCH_WORDS(first, count, offset) \
    [[unroll]] for (uint i = 0; i < count; ++i) unit.words[first + i] = readWord(source, (block + offset) / 4 + i)
#define FETCH_QUAD(first, offset) { \
    const uvec4 quad = readQuad(source, (block + offset) / 16); \
    [[unroll]] for (uint i = 0; i < 4; ++i) unit.words[first + i] = quad[i]; \
}

// `row` is in bytes.
Unit fetchUnit(uint source, uint type, uint row, uint index) {
    const uint block = row + blockOffset(type, index);
    const uint halfBlock = index / 4 % 2;
    const uint column = index % 4 * 8;
    Unit unit;
    unit.odd = type != Q2_K && (block & 2) != 0;
    if (type == Q4_0) {
        FETCH_WORDS(0, 5, 0);
    } else if (type == Q8_0) {
        FETCH_WORDS(0, 9, 0);
    } else if (type == Q2_K) {
        FETCH_WORDS(0, 2, 16 + 32 * halfBlock + column);
        FETCH_WORDS(2, 2, 8 * halfBlock);
        FETCH_WORDS(4, 1, 80);
    } else if (type == Q3_K) {
        FETCH_WORDS(0, 3, 32 + 32 * halfBlock + column);
        FETCH_WORDS(3, 3, column);
        FETCH_WORDS(6, 4, 96);
    } else if (type == Q4_K) {
        FETCH_QUAD(0, 0);
        FETCH_QUAD(4, 16 + index % 8 * 16);
    } else if (type == Q5_K) {
        FETCH_QUAD(0, 0);
        FETCH_QUAD(4, 48 + index % 8 * 16);
        FETCH_QUAD(8, 16 + index % 2 * 16);
    } else if (type == Q6_K) {
        FETCH_WORDS(0, 3, 64 * halfBlock + column);
        FETCH_WORDS(3, 3, 64 * halfBlock + 32 + column);
        FETCH_WORDS(6, 3, 128 + 32 * halfBlock + column);
        FETCH_WORDS(9, 3, 192 + 8 * halfBlock);
        FETCH_WORDS(12, 1, 208);
    }
    return unit;
}

// Eight bytes from word `first`, or from two bytes later.
uvec2 bytesAt(Unit unit, uint first, bool later) {
    const uvec2 low = uvec2(unit.words[first], unit.words[first + 1]);
    return later ? (low >> 16) | (uvec2(low.y, unit.words[first + 2]) << 16) : low;
}

// Eight bytes of a block that starts with its f16 scale.
uvec2 bytesAfterScale(Unit unit, uint first) {
    return unit.odd ? uvec2(unit.words[first + 1], unit.words[first + 2]) : bytesAt(unit, first, true);
}

float16_t halfAt(Unit unit, uint word) {
    return unpackFloat2x16(unit.odd ? unit.words[word] >> 16 : unit.words[word]).x;
}

uint byteOf(uvec2 bytes, uint index) {
    return bitfieldExtract(index < 4 ? bytes.x : bytes.y, int(index % 4 * 8), 8);
}

// (q - zero) * scale + offset for the bits under `mask` in each byte. As an f16, 0x6400 + q is exactly 1024 + q.
uvec4 scaleBytes(uvec2 bytes, uint mask, float zero, float16_t scale, float16_t offset) {
    const uvec4 pairs = (uvec4(bytes.x, bytes.x >> 8, bytes.y, bytes.y >> 8) & (mask * 0x10001)) | 0x64006400;
    uvec4 octet;
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        const f16vec2 centred = unpackFloat2x16(pairs[i]) - f16vec2(1024 + zero);
        octet[i] = packFloat2x16(fma(centred, f16vec2(scale), f16vec2(offset)));
    }
    return octet;
}

uvec4 decodeOctet(uint type, Unit unit, uint index, uint i) {
    if (type == Q4_0) return scaleBytes(bytesAfterScale(unit, i % 2 * 2) >> (i / 2 * 4), 15, 8, halfAt(unit, 0), 0.0hf);
    if (type == Q8_0) return scaleBytes(bytesAfterScale(unit, 2 * i) ^ 0x80808080, 255, 128, halfAt(unit, 0), 0.0hf);

    if (type == Q4_K || type == Q5_K) {
        const uint subBlock = index % 8 / 2 * 2 + i / 2;
        // Eight scales and eight minimums of six bits. The last four of each lend their top bits to the first four.
        const uvec2 first = uvec2(unit.words[1], unit.words[2]);
        const uvec2 last = (uvec2(unit.words[3], unit.words[3] >> 4) & 0x0f0f0f0f) | ((first >> 2) & 0x30303030);
        const uvec2 factors = ((subBlock < 4 ? first : last) >> (subBlock % 4 * 8)) & 63;
        const f16vec2 scales = f16vec2(vec2(unpackFloat2x16(unit.words[0])) * vec2(factors));
        uvec2 bytes = bytesAt(unit, 4 + i % 2 * 2, false) >> (i / 2 * 4);
        if (type == Q4_K) return scaleBytes(bytes, 15, 0, scales.x, -scales.y);
        bytes = (bytes & 0x0f0f0f0f) | (((bytesAt(unit, 8 + i % 2 * 2, false) >> subBlock) & 0x01010101) << 4);
        return scaleBytes(bytes, 31, 0, scales.x, -scales.y);
    }

    // The others have a scale for every 16 values, eight in each half of a block.
    const uint halfBlock = index / 4 % 2;
    const uint subBlock = 2 * i + index % 4 / 2;
    if (type == Q2_K) {
        const uint factors = byteOf(bytesAt(unit, 2, false), subBlock);
        const f16vec2 scales = f16vec2(vec2(unpackFloat2x16(unit.words[4])) * vec2(factors & 15, factors >> 4));
        return scaleBytes(bytesAt(unit, 0, false) >> (2 * i), 3, 0, scales.x, -scales.y);
    }
    if (type == Q3_K) {
        const uvec2 low = (bytesAt(unit, 0, unit.odd) >> (2 * i)) & 0x03030303;
        const uvec2 high = (bytesAt(unit, 3, unit.odd) >> (4 * halfBlock + i)) & 0x01010101;
        const uint factorLow = (byteOf(bytesAt(unit, 6, unit.odd), subBlock) >> (4 * halfBlock)) & 15;
        const uint factorHigh = (byteOf(bytesAt(unit, 8, unit.odd), subBlock % 4) >> (4 * halfBlock + i / 2 * 2)) & 3;
        const float scale = float(halfAt(unit, 9)) * (float(factorLow | factorHigh << 4) - 32);
        return scaleBytes(low | high << 2, 7, 4, float16_t(scale), 0.0hf);
    }
    const uvec2 low = (bytesAt(unit, i % 2 * 3, unit.odd) >> (i / 2 * 4)) & 0x0f0f0f0f;
    const uvec2 high = (bytesAt(unit, 6, unit.odd) >> (2 * i)) & 0x03030303;
    const int factor = bitfieldExtract(int(byteOf(bytesAt(unit, 9, unit.odd), subBlock)), 0, 8);
    return scaleBytes(low | high << 4, 63, 32, float16_t(float(halfAt(unit, 12)) * factor), 0.0hf);
}
