#version 450
// The lists of a `Choice`. A workgroup takes one token. It finds the lowest score that is chosen, a byte at a time, and
// then lists the blocks that reach it in their order. It has a thread for each value of a byte.
#include "common.glsl"
#include "sight.glsl"

layout(binding = 0) buffer Result { uint result[]; };
layout(binding = 0) readonly buffer ScoreQuads { uvec4 scoreQuads[]; };

shared uint histogram[THREADS];
shared uvec2 counts[THREADS];
shared uvec2 countsOfSixteen[THREADS / 16];
shared uvec2 found;

uint thread = gl_LocalInvocationID.x;
uint token = p.firstToken + gl_WorkGroupID.x;
Sight sight = sightOf(token);

// The scores of 16 blocks, as integers that sort in the same way. They are loaded together, so their waits overlap.
uint ranks[16];

// Takes four quads of blocks that lie `apart`. A block past the last gets the lowest rank.
void fetchRanks(uint first, uint apart) {
    [[unroll]] for (uint i = 0; i < 4; ++i) {
        const uint quad = first + i * apart;
        const uvec4 bits = scoreQuads[scoresOf(token) / 4 + min(quad, (sight.blocks - 1) / 4)];
        [[unroll]] for (uint j = 0; j < 4; ++j) {
            ranks[4 * i + j] = 4 * quad + j < sight.blocks ? bits[j] ^ (uint(int(bits[j]) >> 31) | 0x80000000) : 0;
        }
    }
}

// The sum of the counts of all earlier threads.
uvec2 countsBefore(uvec2 own) {
    counts[thread] = own;
    barrier();
    uvec2 sum = uvec2(0);
    for (uint i = thread & ~15; i < thread; ++i) sum += counts[i];
    if (thread % 16 == 15) countsOfSixteen[thread / 16] = sum + own;
    barrier();
    for (uint i = 0; i < thread / 16; ++i) sum += countsOfSixteen[i];
    return sum;
}

// Counts the ranks that start with `prefix` by their next byte. Most share their first, so equal ones are added at once.
void countBytes(uint prefix, uint shift) {
    uint last = 0, run = 0;
    for (uint quad = thread; 4 * quad < sight.blocks; quad += 4 * THREADS) {
        fetchRanks(quad, THREADS);
        [[unroll]] for (uint i = 0; i < 16; ++i) {
            const uint start = ranks[i] >> shift;
            if (start >> 8 != prefix) continue;
            if (start % 256 != last && run > 0) atomicAdd(histogram[last], run);
            run = start % 256 == last ? run + 1 : 1;
            last = start % 256;
        }
    }
    if (run > 0) atomicAdd(histogram[last], run);
}

// The lowest rank that is chosen, and how many blocks of that rank are.
uvec2 threshold() {
    uvec2 lowest = uvec2(0, p.budget);
    for (int shift = 24; shift >= 0; shift -= 8) {
        histogram[thread] = 0;
        barrier();
        countBytes(lowest.x, shift);
        barrier();
        const uint value = 255 - thread, count = histogram[value], higher = countsBefore(uvec2(count, 0)).x;
        if (higher < lowest.y && lowest.y <= higher + count) found = uvec2(256 * lowest.x + value, lowest.y - higher);
        barrier();
        lowest = found;
    }
    return lowest;
}

// For the 16 blocks from `first` on, a bit for each that is above `lowest`, and one for each that is of that rank.
uvec2 compareRanks(uint first, uint lowest) {
    fetchRanks(first / 4, 1);
    uvec2 bits = uvec2(0);
    [[unroll]] for (uint i = 0; i < 16; ++i) bits |= uvec2(ranks[i] > lowest, ranks[i] == lowest) << i;
    return bits;
}

void listBest() {
    const uvec2 lowest = threshold();
    const uint share = 16 * ((sight.blocks + 16 * THREADS - 1) / (16 * THREADS));
    const uint start = thread * share, end = min(start + share, sight.blocks);
    // Both count the blocks above the lowest rank, and those of that rank.
    uvec2 own = uvec2(0);
    for (uint first = start; first < end; first += 16) own += bitCount(compareRanks(first, lowest.x));
    uvec2 before = countsBefore(own);
    for (uint first = start; first < end; first += 16) {
        const uvec2 bits = compareRanks(first, lowest.x);
        for (uint left = bits.x | bits.y; left != 0; left &= left - 1) {
            const uint offset = findLSB(left);
            const uvec2 counted = bits >> offset & 1;
            if (counted.x != 0 || before.y < lowest.y) {
                const uint at = token * p.width + (before.x + min(before.y, lowest.y)) * p.block;
                for (uint i = 0; i < p.block; ++i) result[at + i] = table[sight.members + (first + offset) * p.block + i];
            }
            before += counted;
        }
    }
}

void copyRows(uint from, uint to, uint count) {
    for (uint i = thread; i < count; i += THREADS) result[token * p.width + to + i] = table[from + i];
}

void main() {
    const uint chosen = min(sight.blocks, p.budget) * p.block;
    copyRows(sight.recent, chosen, sight.recentCount);
    if (sight.blocks <= p.budget) copyRows(sight.members, 0, chosen);
    else listBest();
}
