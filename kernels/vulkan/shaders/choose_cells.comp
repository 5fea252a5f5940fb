#version 450
// The lists of a `Choice`. A workgroup takes one token. It finds the lowest score that is chosen, a byte at a time, and
// then lists the blocks that reach it in their order. It has a thread for each value of a byte.
#include "common.glsl"
#include "sight.glsl"

layout(binding = 0) buffer Result { uint result[]; };

shared uint histogram[THREADS];
shared uvec2 counts[THREADS];
shared uvec2 countsOfSixteen[THREADS / 16];
shared uvec2 found;

uint thread = gl_LocalInvocationID.x;
uint token = p.firstToken + gl_WorkGroupID.x;
Sight sight = sightOf(token);

// A block's score as an integer that sorts in the same way.
uint rankOf(uint block) {
    const uint bits = result[scoresOf(token) + block];
    return bits ^ (uint(int(bits) >> 31) | 0x80000000);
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
    for (uint block = thread; block < sight.blocks; block += THREADS) {
        const uint start = rankOf(block) >> shift;
        if (start >> 8 != prefix) continue;
        if (start % 256 != last && run > 0) atomicAdd(histogram[last], run);
        run = start % 256 == last ? run + 1 : 1;
        last = start % 256;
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

void listBest() {
    const uvec2 lowest = threshold();
    const uint share = (sight.blocks + THREADS - 1) / THREADS;
    const uint first = thread * share, end = min(first + share, sight.blocks);
    // Both count the blocks above the lowest rank, and those of that rank.
    uvec2 own = uvec2(0);
    for (uint block = first; block < end; ++block) own += uvec2(rankOf(block) > lowest.x, rankOf(block) == lowest.x);
    uvec2 before = countsBefore(own);
    for (uint block = first; block < end; ++block) {
        const uint rank = rankOf(block);
        if (rank > lowest.x || (rank == lowest.x && before.y < lowest.y)) {
            const uint at = token * p.width + (before.x + min(before.y, lowest.y)) * p.block;
            for (uint i = 0; i < p.block; ++i) result[at + i] = table[sight.members + block * p.block + i];
        }
        before += uvec2(rank > lowest.x, rank == lowest.x);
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
