// Adds to dequantize.glsl the formats that only weights have, for a shader with a `TYPE`.

// These formats' four bits stand for one of 16 numbers.
const bool HAS_TABLE = TYPE == IQ4_NL || TYPE == IQ4_XS || TYPE == MXFP4;

// For each two codes, their numbers as f16.
shared uint numberPairs[HAS_TABLE ? 256 : 1];

float numberOf(uint code) {
    // As signed bytes: ggml's `kvalues_iq4nl`, and `kvalues_fp4`, which are doubled. Mesa 22 gets `?:` wrong for these.
    ivec4 bytes = ivec4(0xbfad9881, 0xf6eaddcf, 0x26190d01, 0x71594535);
    if (TYPE == MXFP4) bytes = ivec4(0x03020100, 0x0c080604, 0xfdfeff00, 0xf4f8fafc);
    return float(bitfieldExtract(bytes[code / 4], int(code % 4 * 8), 8));
}

// The whole workgroup must call this before it decodes.
void fillTable() {
    if (!HAS_TABLE) return;
    for (uint codes = gl_LocalInvocationID.x; codes < 256; codes += THREADS) {
        numberPairs[codes] = packFloat2x16(f16vec2(numberOf(codes % 16), numberOf(codes / 16)));
    }
    barrier();
}

// The numbers for the low four bits of each byte.
uvec4 lookUp(uvec2 bytes) {
    bytes &= 0x0f0f0f0f;
    bytes |= bytes >> 12;
    const uvec4 codes = uvec4(bytes.x, bytes.x >> 8, bytes.y, bytes.y >> 8) & 255;
    return uvec4(numberPairs[codes.x], numberPairs[codes.y], numberPairs[codes.z], numberPairs[codes.w]);
}

Unit fetchWeights(uint row, uint index) {
    // Its blocks are as large as Q4_0's.
    if (TYPE == IQ4_NL) return fetchUnit(0, Q4_0, row, index);
    if (TYPE != Q5_1 && !HAS_TABLE) return fetchUnit(0, TYPE, row, index);
    const uint source = 0;
    const uint block = row + (TYPE == Q5_1 ? 24 * index : TYPE == MXFP4 ? 17 * index : 136 * (index / 8));
    Unit unit;
    unit.odd = false;
    if (TYPE == Q5_1) {
        FETCH_WORDS(0, 6, 0);
    } else if (TYPE == MXFP4) {
        FETCH_WORDS(0, 5, 0);
        // A block can start at any byte. This many bits of the first word are not its own.
        unit.words[5] = block % 4 * 8;
    } else {
        FETCH_WORDS(0, 2, 0);
        FETCH_WORDS(2, 4, 8 + index % 8 * 16);
    }
    return unit;
}

// What `decodeNumbers` leaves out of a unit's weights. MXFP4's can be too large for sums in f16.
float unitScale(Unit unit, uint index) {
    if (TYPE == IQ4_NL) return float(halfAt(unit, 0));
    if (TYPE == MXFP4) return 0.5 * uintBitsToFloat((unit.words[0] >> unit.words[5] & 255) << 23);
    if (TYPE != IQ4_XS) return 1;
    const uint factor = (unit.words[1] >> index % 8 * 4 & 15) | (unit.words[0] >> 16 + index % 8 * 2 & 3) << 4;
    return float(halfAt(unit, 0)) * (float(factor) - 32);
}

uvec4 decodeNumbers(Unit unit, uint index, uint i) {
    // In all these formats, a unit's first 16 values are the low halves of 16 bytes, and the others the high ones.
    const uint word = i % 2 * 2, shift = i / 2 * 4;
    if (TYPE == IQ4_NL) return lookUp(bytesAfterScale(unit, word) >> shift);
    if (TYPE == IQ4_XS) return lookUp(bytesAt(unit, 2 + word, false) >> shift);
    if (TYPE == MXFP4) {
        const uint skipped = unit.words[5];
        return lookUp((bytesAt(unit, word, false) >> 8 >> skipped | bytesAt(unit, word + 1, false) << 24 - skipped) >> shift);
    }
    if (TYPE == Q5_1) {
        // The product moves four bits to the lowest places of four bytes.
        const uvec2 fifthBits = (uvec2(unit.words[1]) >> uvec2(8 * i, 8 * i + 4) & 15) * 0x00204081 & 0x01010101;
        const f16vec2 scales = unpackFloat2x16(unit.words[0]);
        return scaleBytes(bytesAt(unit, 2 + word, false) >> shift & 0x0f0f0f0f | fifthBits << 4, 31, 0, scales.x, scales.y);
    }
    return decodeOctet(TYPE, unit, index, i);
}

uvec4 decodeWeights(Unit unit, uint index, uint i) {
    uvec4 octet = decodeNumbers(unit, index, i);
    if (!HAS_TABLE) return octet;
    const float16_t scale = float16_t(unitScale(unit, index));
    [[unroll]] for (uint pair = 0; pair < 4; ++pair) octet[pair] = packFloat2x16(unpackFloat2x16(octet[pair]) * scale);
    return octet;
}
