// The scores of a `Choice`. A workgroup holds the keys of BLOCKS blocks in registers, and multiplies them by the queries
// of a tile of tokens, ROWS at a time. A row is one head of one token.
#include "common.glsl"
#include "sight.glsl"

layout(constant_id = 1) const uint LANES = 32;
layout(constant_id = 2) const uint HEAD_SIZE = 128;
layout(constant_id = 3) const uint HEADS = 4;
layout(constant_id = 4) const bool WEIGHTED = false;

layout(binding = 0) writeonly buffer Result { float result[]; };
layout(binding = 2) readonly buffer Queries { vec4 queries[]; };
layout(binding = 3) readonly buffer Keys { uvec4 keys[]; };
layout(binding = 4) readonly buffer Weights { float weights[]; };

const uint BLOCKS = 128, TILE = 16, ROWS = 16;
const uint OCTETS = HEAD_SIZE / 8;
// An odd stride spreads a column over the banks of shared memory.
const uint QUERY_STRIDE = OCTETS + 1;

shared uvec4 stagedQueries[ROWS * QUERY_STRIDE];
shared float stagedWeights[ROWS];
shared float products[ROWS * BLOCKS];

uint thread = gl_LocalInvocationID.x;
uint firstBlock = gl_WorkGroupID.x * BLOCKS;

// Where the key of one of the workgroup's blocks starts. Blocks past the last repeat it.
uint keyAt(Sight sight, uint block) { return table[sight.keys + min(firstBlock + block, sight.blocks - 1)] * OCTETS; }

#ifdef COOPMAT
// Each subgroup has 16 blocks.
RightMatrix heldKeys[OCTETS / 2];
shared uvec4 passingKeys[2 * BLOCKS];

void takeKeys(Sight sight) {
    const uint block = 16 * gl_SubgroupID + gl_SubgroupInvocationID % 16, side = gl_SubgroupInvocationID / 16 % 2;
    const uint at = keyAt(sight, block) + side;
    uvec4 own[OCTETS / 2];
    [[unroll]] for (uint i = 0; i < OCTETS / 2; ++i) own[i] = keys[at + 2 * i];
    [[unroll]] for (uint i = 0; i < OCTETS / 2; ++i) {
        passingKeys[2 * block + side] = own[i];
        subgroupBarrier();
        coopMatLoad(heldKeys[i], passingKeys, 32 * gl_SubgroupID, 2, BY_COLUMNS);
        subgroupBarrier();
    }
}

void multiply() {
    SumMatrix sums = SumMatrix(0);
    [[unroll]] for (uint i = 0; i < OCTETS / 2; ++i) {
        LeftMatrix rows;
        coopMatLoad(rows, stagedQueries, 2 * i, QUERY_STRIDE, BY_ROWS);
        sums = coopMatMulAdd(rows, heldKeys[i], sums);
    }
    coopMatStore(sums, products, 16 * gl_SubgroupID, BLOCKS, BY_ROWS);
    barrier();
}
#else
// Each thread has one block.
uvec4 heldKey[OCTETS];

void takeKeys(Sight sight) {
    const uint at = keyAt(sight, thread);
    [[unroll]] for (uint i = 0; i < OCTETS; ++i) heldKey[i] = keys[at + i];
}

void multiply() {
    [[dont_unroll]] for (uint row = 0; row < ROWS; ++row) {
        float sum = 0;
        [[unroll]] for (uint i = 0; i < OCTETS; ++i) sum += dotOctets(stagedQueries[row * QUERY_STRIDE + i], heldKey[i]);
        products[row * BLOCKS + thread] = sum;
    }
}
#endif

// Rows from `end` on repeat the one before it.
void stageRows(uint first, uint end) {
    barrier();
    for (uint i = thread; i < ROWS * OCTETS; i += THREADS) {
        const uint at = 2 * (min(first + i / OCTETS, end - 1) * OCTETS + i % OCTETS);
        stagedQueries[i / OCTETS * QUERY_STRIDE + i % OCTETS] = uvec4(toHalves(queries[at]), toHalves(queries[at + 1]));
    }
    if (thread < ROWS) stagedWeights[thread] = WEIGHTED ? weights[min(first + thread, end - 1)] : 1;
    barrier();
}

// Scores the tokens from `first` up to `end`, which are of one sequence. The last of them sees the most.
void scoreRun(uint first, uint end) {
    const Sight sight = sightOf(end - 1);
    if (sight.blocks <= max(p.budget, firstBlock)) return;
    takeKeys(sight);
    const bool sums = thread < BLOCKS && firstBlock + thread < sight.blocks;
    float score = 0;
    [[dont_unroll]] for (uint row = first * HEADS; row < end * HEADS; row += ROWS) {
        stageRows(row, end * HEADS);
        multiply();
        if (!sums) continue;
        [[unroll]] for (uint i = 0; i < ROWS; ++i) {
            score += stagedWeights[i] * max(products[i * BLOCKS + thread], 0);
            if ((row + i + 1) % HEADS != 0) continue;
            if (row + i < end * HEADS) result[scoresOf((row + i) / HEADS) + firstBlock + thread] = score;
            score = 0;
        }
    }
}

void main() {
    const uint start = p.firstToken + gl_WorkGroupID.y * TILE, end = min(start + TILE, p.endToken);
    uint first = start;
    for (uint next = start + 1; next <= end; ++next) {
        if (next < end && sightOf(next).keys == sightOf(first).keys) continue;
        scoreRun(first, next);
        first = next;
    }
}
