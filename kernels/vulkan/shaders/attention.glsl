// Attention of a tile of rows over a range of cells, which a list names. A row is one head of one token. All rows share
// a KV head, and they may be of several sequences, so each key and value is read and dequantized once for them all.
// The result is a partial sum, which attention_merge.comp finishes.
#include "common.glsl"

layout(constant_id = 1) const uint LANES = 32;
// A group of rows belongs to one subgroup, or to VALUE_PARTS of them, when a row's sums exceed one's registers.
layout(constant_id = 2) const uint GROUP_ROWS = 16;
layout(constant_id = 3) const uint VALUE_PARTS = 1;
layout(constant_id = 4) const uint CELLS = 16;
layout(constant_id = 5) const uint KEY_SIZE = 128;
layout(constant_id = 6) const uint VALUE_SIZE = 128;
layout(constant_id = 7) const uint KEY_TYPE = 1;
layout(constant_id = 8) const uint VALUE_TYPE = 1;
layout(constant_id = 9) const bool QUERIES_IN_REGISTERS = true;
layout(constant_id = 10) const bool SOFTCAP = false;

layout(push_constant) uniform Parameters {
    uint items;
    uint tokens;
    uint heads;
    uint headsPerKvHead;
    uvec2 queryStrides;
    uvec2 keyStrides;
    uvec2 valueStrides;
    uint totalsOffset;
    float scale;
    float softcap;
} p;

layout(binding = 0) readonly buffer Queries { vec4 queries[]; };
layout(binding = 1) readonly buffer KeyWords { uint keyWords[]; };
layout(binding = 1) readonly buffer KeyQuads { uvec4 keyQuads[]; };
layout(binding = 2) readonly buffer ValueWords { uint valueWords[]; };
layout(binding = 2) readonly buffer ValueQuads { uvec4 valueQuads[]; };
// Its entries are described in attention-plan.h.
layout(binding = 3) readonly buffer Plan { uvec4 plan[]; };
layout(binding = 4) readonly buffer Cells { uint cellList[]; };
layout(binding = 5) writeonly buffer Sums { vec4 partialSums[]; };
layout(binding = 5) writeonly buffer Totals { vec2 partialTotals[]; };

const uint KEYS = 0, VALUES = 1;
uint readWord(uint source, uint index) { return source == KEYS ? keyWords[index] : valueWords[index]; }
uvec4 readQuad(uint source, uint index) { return source == KEYS ? keyQuads[index] : valueQuads[index]; }
#include "dequantize.glsl"

const uint SUBGROUPS = THREADS / LANES;
const uint GROUPS = SUBGROUPS / VALUE_PARTS;
const uint ROW_LANES = LANES / GROUP_ROWS;
const uint LANE_QUADS = CELLS / 4 / ROW_LANES;
const uint PART_OCTETS = VALUE_SIZE / 8 / VALUE_PARTS;

// Odd strides spread a column over the banks of shared memory.
const uint KEY_STRIDE = KEY_SIZE / 8 + 1;
const uint VALUE_STRIDE = VALUE_SIZE / 8 + 1;
const uint SCORE_STRIDE = CELLS / 4 + 1;
const uint WEIGHT_STRIDE = CELLS / 8 + 1;
const uint KV_SIZE = CELLS * (KEY_STRIDE > VALUE_STRIDE ? KEY_STRIDE : VALUE_STRIDE);
const uint TILE_SIZE = KV_SIZE > 64 * SUBGROUPS ? KV_SIZE : 64 * SUBGROUPS;

// Holds keys and values in turn, and after them the queries that are not in registers.
shared uvec4 tile[TILE_SIZE + (QUERIES_IN_REGISTERS ? 0 : GROUPS * GROUP_ROWS * KEY_STRIDE)];
shared vec4 scores[GROUPS * GROUP_ROWS * SCORE_STRIDE];
shared uvec2 weights[GROUPS * GROUP_ROWS * WEIGHT_STRIDE * 2];
shared float corrections[GROUPS * GROUP_ROWS];
shared uint tileCells[CELLS];

// Sums are rescaled only when a score exceeds their reference by this much, as a power of two. That is seldom.
const float HEADROOM = 8;

uint subgroup;
uint group;
uint part;
// Each lane works on one row, with ROW_LANES - 1 others.
uint row;
uint rowLane;
uvec2 window;

#include "attention-tiles.glsl"

vec4 visibleScores(uint quad, uint firstCell) {
    vec4 four = scores[row * SCORE_STRIDE + quad];
    if (SOFTCAP) four = p.softcap * (1 - 2 / (exp(2 * four) + 1));
    const uvec4 place = firstCell + 4 * quad + uvec4(0, 1, 2, 3) - window.x;
    return mix(vec4(uintBitsToFloat(0xff800000)), four, lessThan(place, uvec4(window.y - window.x)));
}

#ifdef COOPMAT
#include "attention-coopmat.glsl"
#else
#include "attention-scalar.glsl"
#endif

float reference = -1e30;
float total = 0;

void weighScores(uint firstCell) {
    vec4 own[LANE_QUADS];
    vec4 highest = vec4(reference);
    [[unroll]] for (uint i = 0; i < LANE_QUADS; ++i) {
        own[i] = visibleScores(rowLane * LANE_QUADS + i, firstCell);
        highest = max(highest, own[i]);
    }
    const float peak = highestOfRow(max(max(highest.x, highest.y), max(highest.z, highest.w)), firstCell);
    float correction = 1;
    if (peak > reference + HEADROOM) {
        correction = exp2(reference - peak);
        reference = peak;
    }
    if (rowLane == 0) corrections[row] = correction;
    vec4 sum = vec4(0);
    [[unroll]] for (uint i = 0; i < LANE_QUADS; ++i) {
        const vec4 weight = exp2(own[i] - reference);
        weights[2 * row * WEIGHT_STRIDE + rowLane * LANE_QUADS + i] = toHalves(weight);
        sum += weight;
    }
    total = total * correction + (sum.x + sum.y) + (sum.z + sum.w);
}

void main() {
    const uint thread = gl_LocalInvocationID.x;
#ifdef COOPMAT
    subgroup = gl_SubgroupID;
    const uint lane = gl_SubgroupInvocationID;
#else
    subgroup = thread / LANES;
    const uint lane = thread % LANES;
#endif
    group = subgroup / VALUE_PARTS;
    part = subgroup % VALUE_PARTS;
    row = group * GROUP_ROWS + lane % GROUP_ROWS;
    rowLane = lane / GROUP_ROWS;

    const uvec4 rows = plan[p.items + 2 * gl_WorkGroupID.y];
    const uvec2 range = plan[p.items + 2 * gl_WorkGroupID.y + 1].xy;
    const uint firstToken = p.tokens + rows.x, firstRow = rows.y, rowCount = rows.z, split = rows.w;
#define TOKEN_OF(row) plan[firstToken + (firstRow + min(row, rowCount - 1)) / p.headsPerKvHead]
#define HEAD_OF(row) (gl_WorkGroupID.x * p.headsPerKvHead + (firstRow + min(row, rowCount - 1)) % p.headsPerKvHead)
#define CELL_AT(first) cellList[min(first + thread % CELLS, range.y - 1)]
    const uvec4 token = TOKEN_OF(row);
    window = uvec2(min(token.y, range.y), min(token.z, range.y));
    const bool working = group * GROUP_ROWS < rowCount;

    if (thread < CELLS) tileCells[thread] = CELL_AT(range.x);
    uint nextCell = CELL_AT(range.x + CELLS);
    barrier();
    fetchKeys();
    fetchValues();

    for (uint g = 0; g * GROUP_ROWS < rowCount; ++g) {
        const uint at = QUERIES_IN_REGISTERS ? 0 : TILE_SIZE + g * GROUP_ROWS * KEY_STRIDE;
        [[unroll]] for (uint pass = 0; pass < (GROUP_ROWS * KEY_SIZE / 8 + THREADS - 1) / THREADS; ++pass) {
            const uint i = min(thread + pass * THREADS, GROUP_ROWS * KEY_SIZE / 8 - 1);
            const uint r = i / (KEY_SIZE / 8), octet = i % (KEY_SIZE / 8);
            const uint from = TOKEN_OF(g * GROUP_ROWS + r).x * p.queryStrides.y +
                              HEAD_OF(g * GROUP_ROWS + r) * p.queryStrides.x + 2 * octet;
            tile[at + r * KEY_STRIDE + octet] = uvec4(toHalves(orderAs(KEY_TYPE, queries[from] * p.scale)),
                                                      toHalves(orderAs(KEY_TYPE, queries[from + 1] * p.scale)));
        }
        barrier();
        if (g == group) takeQueries();
        barrier();
    }
    clearSums();

    [[dont_unroll]] for (uint first = range.x; first < range.y; first += CELLS) {
        const bool more = first + CELLS < range.y;
        stageKeys();
        if (thread < CELLS) tileCells[thread] = nextCell;
        barrier();
        nextCell = CELL_AT(first + 2 * CELLS);
        if (more) fetchKeys();
        if (working && part == 0) multiplyKeys();
        barrier();
        stageValues();
        if (more) fetchValues();
        if (working && part == 0) weighScores(first);
        barrier();
        if (working) multiplyValues();
        barrier();
    }

    if (part == 0) scores[row * ROW_LANES + rowLane].x = total;
    barrier();
    const uint slot = (token.w + split) * p.heads + HEAD_OF(row);
    if (part == 0 && rowLane == 0 && row < rowCount) {
        [[unroll]] for (uint i = 1; i < ROW_LANES; ++i) total += scores[row * ROW_LANES + i].x;
        partialTotals[p.totalsOffset + slot] = vec2(reference, total);
    }
    if (working) storeSums(slot * VALUE_SIZE / 4 + part * 2 * PART_OCTETS, row < rowCount);
}
