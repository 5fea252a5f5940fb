// Adds to dequantize.glsl the formats that only weights have, for a shader that includes product.glsl.
uint readWord(uint source, uint index) { return weightWords[index]; }
uvec4 readQuad(uint source, uint index) { return weightQuads[index]; }
#include "dequantize.glsl"

layout(constant_id = 2) const uint TYPE = 2;

const bool IS_FLOAT = TYPE == F16 || TYPE == BF16;
// These formats' four bits stand for one of 16 numbers.
const bool HAS_CODES = TYPE == IQ4_NL || TYPE == IQ4_XS;
// In these, an index picks the sizes of four or eight values from a grid, and further bits give their signs.
const bool HAS_GRID = TYPE == IQ2_XXS || TYPE == IQ3_XXS || TYPE == IQ3_S;

// The format's grid, or for each two codes their numbers as f16.
const uint TABLE_SIZE = HAS_CODES || TYPE == IQ3_XXS ? 256 : HAS_GRID ? 512 : 1;
shared uint table[TABLE_SIZE];

float numberOf(uint code) {
    // ggml's `kvalues_iq4nl`, as signed bytes.
    const ivec4 bytes = ivec4(0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535);
    return float(bitfieldExtract(bytes[code / 4], int(code % 4 * 8), 8));
}

// The whole workgroup must call this before it decodes.
void fillTable() {
    if (!HAS_CODES && !HAS_GRID) return;
    [[unroll]] for (uint pass = 0; pass < (TABLE_SIZE + THREADS - 1) / THREADS; ++pass) {
        const uint i = (gl_LocalInvocationID.x + pass * THREADS) % TABLE_SIZE;
        table[i] = HAS_GRID ? grids[i] : packFloat2x16(f16vec2(numberOf(i % 16), numberOf(i / 16)));
    }
    barrier();
}

// The numbers for the low four bits of each byte.
uvec4 lookUp(uvec2 bytes) {
    bytes &= 0x0f0f0f0f;
    bytes |= bytes >> 12;
    const uvec4 codes = uvec4(bytes.x, bytes.x >> 8, bytes.y, bytes.y >> 8) & 255;
    return uvec4(table[codes.x], table[codes.y], table[codes.z], table[codes.w]);
}

// Decodes the MXFP4 codes in the low half of each byte, to twice their values. A code is a sign and three bits of size.
// An f16 whose high byte has those three in bits 1 to 3, and the sign in bit 7, is that result divided by 2^15.
// Multiplying by 0x12 adds the code shifted by one to the code shifted by four, which fills both places at once. But the
// first copy's sign lands in bit 4, and would carry into bit 7. Adding 0xf0 subtracts 1 from the second copy, which prevents
// that. Only a zero can get the wrong sign.
uvec4 fromFourBitFloats(uvec2 bytes) {
    const uvec2 high = (bytes & 0x0f0f0f0f) * 0x12 + 0xf0f0f0f0;
    return timesHalf(uvec4(high.x << 8, high.x, high.y << 8, high.y) & 0x8e008e00, 32768.0hf);
}

// The bytes of two words of the grid, each negated if its bit of `signs` is set.
uvec4 signedGridValues(uvec2 words, uint signs) {
    // The product moves bits 0 and 2 to the signs of two f16 values.
    const uvec4 negative = ((uvec4(signs) >> uvec4(0, 1, 4, 5)) & 5) * 0x20008000 & 0x80008000;
    return scaleBytes(uvec2(table[words.x], table[words.y]), 255, 0, 1.0hf, 0.0hf) ^ negative;
}

// The XXS formats store seven signs of each eight, and the last makes their number even.
uint evenSigns(uint stored, uint i) {
    const uint seven = stored >> 7 * i & 127;
    return seven | bitCount(seven) << 7;
}

uint weightBlock(uint index) {
    if (IS_FLOAT) return 64 * index;
    if (TYPE == Q5_0 || TYPE == Q5_1 || TYPE == MXFP4) return (TYPE == Q5_0 ? 22 : TYPE == Q5_1 ? 24 : 17) * index;
    return (TYPE == IQ2_XXS ? 66 : TYPE == IQ3_XXS ? 98 : TYPE == IQ3_S ? 110 : 136) * (index / 8);
}

Unit fetchWeights(uint row, uint index) {
    // Its blocks are as large as Q4_0's.
    if (TYPE == IQ4_NL) return fetchUnit(0, Q4_0, row, index);
    if (TYPE == Q4_0 || (TYPE >= Q8_0 && TYPE <= Q6_K)) return fetchUnit(0, TYPE, row, index);
    const uint source = 0, block = row + weightBlock(index), subBlock = index % 8;
    Unit unit;
    unit.odd = (TYPE == Q5_0 || HAS_GRID) && (block & 2) != 0;
    if (IS_FLOAT) {
        [[unroll]] for (uint octet = 0; octet < 4; ++octet) FETCH_QUAD(4 * octet, 16 * octet);
    } else if (TYPE == Q5_0 || TYPE == Q5_1) {
        FETCH_WORDS(0, 6, 0);
    } else if (TYPE == MXFP4) {
        FETCH_WORDS(0, 5, 0);
        // A block can start at any byte. This many bits of the first word are not its own.
        unit.words[5] = block % 4 * 8;
    } else if (TYPE == IQ4_XS) {
        FETCH_WORDS(0, 2, 0);
        FETCH_WORDS(2, 4, 8 + 16 * subBlock);
    } else {
        FETCH_WORDS(0, 1, 0);
        FETCH_WORDS(1, 3, 8 * subBlock);
        if (TYPE != IQ2_XXS) FETCH_WORDS(4, 2, (TYPE == IQ3_S ? 72 : 64) + 4 * subBlock);
        if (TYPE == IQ3_S) FETCH_WORDS(6, 1, 66 + subBlock);
        if (TYPE == IQ3_S) FETCH_WORDS(7, 1, 106 + subBlock / 2);
    }
    return unit;
}

// The byte at `offset` in an IQ3_S block, from the word that was fetched for it.
uint fetchedByte(Unit unit, uint word, uint offset) { return unit.words[word] >> (offset + (unit.odd ? 2 : 0)) % 4 * 8 & 255; }

// A grid format's signs. In the XXS formats, their last four bits are the unit's scale.
uint signsOf(Unit unit) { return TYPE == IQ2_XXS ? bytesAfterScale(unit, 1).y : bytesAfterScale(unit, 4).x; }

const bool HAS_UNIT_SCALE = HAS_GRID || HAS_CODES || TYPE == MXFP4;

// What `decodeNumbers` leaves out of a unit's weights. MXFP4's can be too large for sums in f16.
float unitScale(Unit unit, uint index) {
    if (!HAS_UNIT_SCALE) return 1;
    if (TYPE == MXFP4) return 0.5 * uintBitsToFloat((unit.words[0] >> unit.words[5] & 255) << 23);
    const float scale = float(halfAt(unit, 0));
    if (TYPE == IQ4_NL) return scale;
    if (TYPE == IQ3_S) return scale * float(1 + 2 * (fetchedByte(unit, 7, 106 + index % 8 / 2) >> index % 2 * 4 & 15));
    if (HAS_GRID) return scale * (0.5 + float(signsOf(unit) >> 28)) * (TYPE == IQ2_XXS ? 0.25 : 0.5);
    const uint factor = (unit.words[1] >> index % 8 * 4 & 15) | (unit.words[0] >> 16 + index % 8 * 2 & 3) << 4;
    return scale * (float(factor) - 32);
}

// Four floats of two words, in the order of all decoded weights.
uvec2 decodeFloats(uvec2 words) {
    if (TYPE == BF16) return toHalves(uintBitsToFloat(uvec4(words << 16, words & 0xffff0000)));
    return swapMiddle(words);
}

uvec4 decodeGrid(Unit unit, uint index, uint i) {
    const uvec2 indices = bytesAfterScale(unit, 1);
    if (TYPE == IQ2_XXS) return signedGridValues(2 * byteOf(indices, i) + uvec2(0, 1), evenSigns(signsOf(unit), i));
    const uvec2 low = uvec2(byteOf(indices, 2 * i), byteOf(indices, 2 * i + 1));
    if (TYPE == IQ3_XXS) return signedGridValues(low, evenSigns(signsOf(unit), i));
    const uvec2 ninthBits = uvec2(fetchedByte(unit, 6, 66 + index % 8)) << uvec2(8 - 2 * i, 7 - 2 * i) & 256;
    return signedGridValues(low | ninthBits, signsOf(unit) >> 8 * i);
}

// Adds to the low four bits of each byte a fifth, from the i-th byte of `bits`.
uvec2 withFifthBits(uvec2 bytes, uint bits, uint i) {
    // The product moves four bits to the lowest places of four bytes.
    return bytes & 0x0f0f0f0f | ((uvec2(bits) >> uvec2(8 * i, 8 * i + 4) & 15) * 0x00204081 & 0x01010101) << 4;
}

uvec4 decodeNumbers(Unit unit, uint index, uint i) {
    if (IS_FLOAT) return uvec4(decodeFloats(bytesAt(unit, 4 * i, false)), decodeFloats(bytesAt(unit, 4 * i + 2, false)));
    if (HAS_GRID) return decodeGrid(unit, index, i);
    // In all these formats, a unit's first 16 values are the low halves of 16 bytes, and the others the high ones.
    const uint word = i % 2 * 2, shift = i / 2 * 4;
    if (TYPE == IQ4_NL) return lookUp(bytesAfterScale(unit, word) >> shift);
    if (TYPE == IQ4_XS) return lookUp(bytesAt(unit, 2 + word, false) >> shift);
    if (TYPE == MXFP4) {
        const uint skipped = unit.words[5];
        return fromFourBitFloats((bytesAt(unit, word, false) >> 8 >> skipped | bytesAt(unit, word + 1, false) << 24 - skipped) >> shift);
    }
    if (TYPE == Q5_0) {
        const uvec2 bytes = withFifthBits(bytesAfterScale(unit, 1 + word) >> shift, bytesAfterScale(unit, 0).x, i);
        return scaleBytes(bytes, 31, 16, halfAt(unit, 0), 0.0hf);
    }
    if (TYPE == Q5_1) {
        const f16vec2 scales = unpackFloat2x16(unit.words[0]);
        return scaleBytes(withFifthBits(bytesAt(unit, 2 + word, false) >> shift, unit.words[1], i), 31, 0, scales.x, scales.y);
    }
    return decodeOctet(TYPE, unit, index, i);
}

uvec4 decodeWeights(Unit unit, uint index, uint i) {
    const uvec4 octet = decodeNumbers(unit, index, i);
    return HAS_UNIT_SCALE ? timesHalf(octet, float16_t(unitScale(unit, index))) : octet;
}
