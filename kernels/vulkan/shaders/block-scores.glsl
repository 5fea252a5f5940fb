// The scores of a `Choice`. A workgroup holds the keys of BLOCKS blocks in registers, and multiplies them by the queries
// of up to 16 tokens at a time. A row is one head of one token. Rows that lie 16 apart are of the same token, so their
// weighted products are added up where they are computed.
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

// WORKGROUP_TOKENS must equal `Choice::TILE`, by which the host counts workgroups.
const uint BLOCKS = 256, WORKGROUP_TOKENS = 64, ROWS = 32;
const uint OCTETS = HEAD_SIZE / 8;
const uint PASSES = (ROWS * OCTETS + THREADS - 1) / THREADS;
// An odd stride spreads a column over the banks of shared memory.
const uint QUERY_STRIDE = OCTETS + 1;

shared uvec4 stagedQueries[ROWS * QUERY_STRIDE];
shared float stagedWeights[ROWS];
shared float rowSums[16 * BLOCKS];

uint thread = gl_LocalInvocationID.x;
uint firstBlock = gl_WorkGroupID.x * BLOCKS;

// Where the key of one of the workgroup's blocks starts. Blocks past the last repeat it.
uint keyAt(Sight sight, uint block) { return table[sight.keys + min(firstBlock + block, sight.blocks - 1)] * OCTETS; }

#ifdef COOPMAT
// Each of eight subgroups has two matrices of 16 blocks.
RightMatrix heldKeys[OCTETS];
SumMatrix sums[2];
shared uvec4 passingKeys[BLOCKS];

void takeKeys(Sight sight) {
    const uint lane = gl_SubgroupInvocationID % 32;
    [[unroll]] for (uint k = 0; k < 2; ++k) {
        const uint at = keyAt(sight, 32 * gl_SubgroupID + 16 * k + lane / 2) + lane % 2;
        uvec4 own[OCTETS / 2];
        [[unroll]] for (uint i = 0; i < OCTETS / 2; ++i) own[i] = keys[at + 2 * i];
        [[unroll]] for (uint i = 0; i < OCTETS / 2; ++i) {
            passingKeys[32 * gl_SubgroupID + lane] = own[i];
            subgroupBarrier();
            coopMatLoad(heldKeys[2 * i + k], passingKeys, 32 * gl_SubgroupID, 2, BY_COLUMNS);
            subgroupBarrier();
        }
    }
}

void clearSums() { sums[0] = sums[1] = SumMatrix(0); }

void addRows() {
    [[unroll]] for (uint row = 0; row < ROWS; row += 16) {
        SumMatrix products[2] = {SumMatrix(0), SumMatrix(0)};
        [[unroll]] for (uint i = 0; i < OCTETS; i += 2) {
            LeftMatrix rows;
            coopMatLoad(rows, stagedQueries, row * QUERY_STRIDE + i, QUERY_STRIDE, BY_ROWS);
            [[unroll]] for (uint k = 0; k < 2; ++k) products[k] = coopMatMulAdd(rows, heldKeys[i + k], products[k]);
        }
        // A stride of zero gives every column the same weights.
        SumMatrix factors;
        coopMatLoad(factors, stagedWeights, row, 0, BY_COLUMNS);
        [[unroll]] for (uint k = 0; k < 2; ++k) {
            [[unroll]] for (uint i = 0; i < factors.length(); ++i) sums[k][i] += factors[i] * max(products[k][i], 0);
        }
    }
}

void shareSums() {
    [[unroll]] for (uint k = 0; k < 2; ++k) coopMatStore(sums[k], rowSums, 32 * gl_SubgroupID + 16 * k, BLOCKS, BY_ROWS);
    barrier();
}
#else
// Each thread has one block.
uvec4 heldKey[OCTETS];

void takeKeys(Sight sight) {
    const uint at = keyAt(sight, thread);
    [[unroll]] for (uint i = 0; i < OCTETS; ++i) heldKey[i] = keys[at + i];
}

void clearSums() {
    [[unroll]] for (uint row = 0; row < 16; ++row) rowSums[row * BLOCKS + thread] = 0;
}

void addRows() {
    [[dont_unroll]] for (uint row = 0; row < ROWS; ++row) {
        if (stagedWeights[row] == 0) continue;
        float sum = 0;
        [[unroll]] for (uint i = 0; i < OCTETS; ++i) sum += dotOctets(stagedQueries[row * QUERY_STRIDE + i], heldKey[i]);
        rowSums[row % 16 * BLOCKS + thread] += stagedWeights[row] * max(sum, 0);
    }
}

void shareSums() {}
#endif

// The tokens that are being scored, whose number is rounded up to 2^`shift`. The low `shift` bits of a row's number give
// its token, and the other bits its head.
uint firstToken, tokens, shift;
vec4 nextQueries[2 * PASSES];
float nextWeight;

// A row's place among the batch's heads. Tokens and heads past the last repeat it.
uint headAt(uint row) { return (firstToken + min(row & (1 << shift) - 1, tokens - 1)) * HEADS + min(row >> shift, HEADS - 1); }

uint loadOf(uint pass) { return (thread + pass * THREADS) % (ROWS * OCTETS); }

void fetchRows(uint first) {
    [[unroll]] for (uint pass = 0; pass < PASSES; ++pass) {
        const uint at = 2 * (headAt(first + loadOf(pass) / OCTETS) * OCTETS + loadOf(pass) % OCTETS);
        nextQueries[2 * pass] = queries[at];
        nextQueries[2 * pass + 1] = queries[at + 1];
    }
    nextWeight = WEIGHTED ? weights[headAt(first + thread % ROWS)] : 1;
}

void stageRows(uint first) {
    barrier();
    [[unroll]] for (uint pass = 0; pass < PASSES; ++pass) {
        const uvec4 octet = uvec4(toHalves(nextQueries[2 * pass]), toHalves(nextQueries[2 * pass + 1]));
        stagedQueries[loadOf(pass) / OCTETS * QUERY_STRIDE + loadOf(pass) % OCTETS] = octet;
    }
    stagedWeights[thread % ROWS] = first + thread % ROWS >> shift < HEADS ? nextWeight : 0;
    barrier();
}

void scoreTokens(uint blocks) {
    shift = findMSB(2 * tokens - 1);
    fetchRows(0);
    stageRows(0);
    clearSums();
    [[dont_unroll]] for (uint next = ROWS; next < HEADS << shift; next += ROWS) {
        fetchRows(next);
        addRows();
        stageRows(next);
    }
    addRows();
    shareSums();
    if (thread >= BLOCKS || firstBlock + thread >= blocks) return;
    for (uint token = 0; token < tokens; ++token) {
        float score = 0;
        for (uint row = token; row < 16; row += 1 << shift) score += rowSums[row * BLOCKS + thread];
        result[scoresOf(firstToken + token) + firstBlock + thread] = score;
    }
}

// Scores the tokens from `first` up to `end`, which are of one sequence. The last of them sees the most.
void scoreRun(uint first, uint end) {
    const Sight sight = sightOf(end - 1);
    if (sight.blocks <= max(p.budget, firstBlock)) return;
    takeKeys(sight);
    [[dont_unroll]] for (firstToken = first; firstToken < end; firstToken += 16) {
        tokens = min(end - firstToken, 16);
        scoreTokens(sight.blocks);
    }
}

void main() {
    const uint start = p.firstToken + gl_WorkGroupID.y * WORKGROUP_TOKENS, end = min(start + WORKGROUP_TOKENS, p.endToken);
    // A sequence's tokens are consecutive, so most workgroups need not look for the ends of runs.
    uint first = start;
    for (uint next = sightOf(start).keys == sightOf(end - 1).keys ? end : start + 1; next <= end; ++next) {
        if (next < end && sightOf(next).keys == sightOf(first).keys) continue;
        scoreRun(first, next);
        first = next;
    }
}
