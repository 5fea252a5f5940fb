// Attention of a tile of rows over a range of cells, which a list names. A row is one head of one token. All rows share
// a KV head, and they may be of several sequences, so each key and value is read and dequantized once for them all.
// The result is a partial sum, which attention_merge.comp finishes.
#include "common.glsl"

layout(constant_id = 1) const uint LANES = 32;
// A group of rows belongs to one subgroup, or to PARTS of them, when a row's query and sums exceed one's registers. Each
// of those takes a part of the keys' values, of the rows' softmax, and of the values.
layout(constant_id = 2) const uint GROUP_ROWS = 16;
layout(constant_id = 3) const uint PARTS = 1;
layout(constant_id = 4) const uint CELLS = 16;
layout(constant_id = 5) const uint KEY_SIZE = 128;
layout(constant_id = 6) const uint VALUE_SIZE = 128;
layout(constant_id = 7) const uint KEY_TYPE = 1;
layout(constant_id = 8) const uint VALUE_TYPE = 1;
layout(constant_id = 9) const bool SOFTCAP = false;
// How many of a group's subgroups share its softmax. It is a power of two.
layout(constant_id = 10) const uint SOFTMAX_PARTS = 1;
// Whether f16 values are staged as [value][cell]. RDNA reads a matrix quickly only along the dimension that is summed.
layout(constant_id = 11) const bool TRANSPOSED = false;
// Whether a load has a whole tile's time to arrive, or half of it. RADV waits for loads at the end of a loop's turn,
// and moves them past any branch that precedes their use. So the loop without this has no branch between the two.
layout(constant_id = 12) const bool FAR_AHEAD = true;
// Latent attention's values are the start of its keys, so they need no loads of their own.
layout(constant_id = 13) const bool VALUES_IN_KEYS = false;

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
layout(binding = 2) readonly buffer ValuePairs { uvec2 valuePairs[]; };
// Its entries are described in attention-plan.h.
layout(binding = 3) readonly buffer Plan { uvec4 plan[]; };
layout(binding = 4) readonly buffer Cells { uint cellList[]; };
layout(binding = 5) writeonly buffer Sums { vec4 partialSums[]; };
layout(binding = 5) writeonly buffer Totals { vec2 partialTotals[]; };

const uint KEYS = 0, VALUES = 1;
uint readWord(uint source, uint index) { return source == KEYS ? keyWords[index] : valueWords[index]; }
uvec4 readQuad(uint source, uint index) { return source == KEYS ? keyQuads[index] : valueQuads[index]; }
#include "dequantize.glsl"

#ifdef COOPMAT
const bool HOLDS_QUERIES = true;
#else
const bool HOLDS_QUERIES = false;
#endif

const uint SUBGROUPS = THREADS / LANES;
const uint GROUPS = SUBGROUPS / PARTS;
const uint PART_OCTETS = VALUE_SIZE / 8 / PARTS;
// For the sums, ROW_LANES lanes of each part share a row. For the softmax, SOFTMAX_LANES lanes of one part do.
const uint ROW_LANES = LANES / GROUP_ROWS;
const uint SOFTMAX_ROWS = GROUP_ROWS / SOFTMAX_PARTS;
const uint SOFTMAX_LANES = LANES / SOFTMAX_ROWS;
const uint LANE_QUADS = CELLS / 4 / SOFTMAX_LANES;

// Odd strides spread a column over the banks of shared memory.
const uint KEY_STRIDE = KEY_SIZE / 8 + 1;
const uint VALUE_STRIDE = VALUES_IN_KEYS ? KEY_STRIDE : (TRANSPOSED ? CELLS : VALUE_SIZE) / 8 + 1;
const uint SCORE_STRIDE = CELLS / 4 + 1;
const uint WEIGHT_STRIDE = CELLS / 8 + 1;
const uint VALUES_SIZE = (TRANSPOSED ? VALUE_SIZE : CELLS) * VALUE_STRIDE;
const uint KV_SIZE = CELLS * KEY_STRIDE > VALUES_SIZE ? CELLS * KEY_STRIDE : VALUES_SIZE;
const uint TILE_SIZE = KV_SIZE > 64 * SUBGROUPS ? KV_SIZE : 64 * SUBGROUPS;

// Holds keys and values in turn, and after them the queries, unless those are in registers.
shared uvec4 tile[TILE_SIZE + (HOLDS_QUERIES ? 0 : GROUPS * GROUP_ROWS * KEY_STRIDE)];
// Each subgroup's part of its rows' scores.
shared vec4 scores[SUBGROUPS * GROUP_ROWS * SCORE_STRIDE];
shared uvec2 weights[GROUPS * GROUP_ROWS * WEIGHT_STRIDE * 2];
shared float corrections[GROUPS * GROUP_ROWS];
// The cells of two tiles in a row.
shared uint tileCells[2 * CELLS];

// Sums are rescaled only when a score exceeds their reference by this much, as a power of two. That is seldom.
const float HEADROOM = 8;

uint subgroup;
uint group;
uint part;
// The lane's row for the sums, and its place among the lanes of that row.
uint row;
uint rowLane;
// The same for the softmax, and the cells that this row sees.
uint softmaxRow;
uint softmaxLane;
uvec2 window;

// The workgroup's item of the plan: its first token, its first row, its rows, and its slot after the first.
uvec4 item = plan[p.items + 2 * gl_WorkGroupID.y];

// Rows past the last repeat it.
uvec4 tokenOf(uint r) { return plan[p.tokens + item.x + (item.y + min(r, item.z - 1)) / p.headsPerKvHead]; }
uint headOf(uint r) { return gl_WorkGroupID.x * p.headsPerKvHead + (item.y + min(r, item.z - 1)) % p.headsPerKvHead; }
uint slotOf(uint r) { return (tokenOf(r).w + item.w) * p.heads + headOf(r); }

#include "attention-tiles.glsl"

uvec4 queryOctet(uint r, uint octet) {
    const uint at = tokenOf(r).x * p.queryStrides.y + headOf(r) * p.queryStrides.x + 2 * octet;
    return uvec4(toHalves(orderAs(KEY_TYPE, queries[at] * p.scale)), toHalves(orderAs(KEY_TYPE, queries[at + 1] * p.scale)));
}

vec4 visibleScores(uint quad, uint firstCell) {
    const uint at = (group * PARTS * GROUP_ROWS + softmaxRow % GROUP_ROWS) * SCORE_STRIDE + quad;
    vec4 four = scores[at];
    [[unroll]] for (uint i = 1; i < PARTS; ++i) four += scores[at + i * GROUP_ROWS * SCORE_STRIDE];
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
        own[i] = visibleScores(softmaxLane * LANE_QUADS + i, firstCell);
        highest = max(highest, own[i]);
    }
    const float peak = highestOfRow(max(max(highest.x, highest.y), max(highest.z, highest.w)), firstCell);
    float correction = 1;
    if (peak > reference + HEADROOM) {
        correction = exp2(reference - peak);
        reference = peak;
    }
    if (softmaxLane == 0) corrections[softmaxRow] = correction;
    vec4 sum = vec4(0);
    [[unroll]] for (uint i = 0; i < LANE_QUADS; ++i) {
        const vec4 weight = exp2(own[i] - reference);
        weights[2 * softmaxRow * WEIGHT_STRIDE + softmaxLane * LANE_QUADS + i] = toHalves(weight);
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
    group = subgroup / PARTS;
    part = subgroup % PARTS;
    row = group * GROUP_ROWS + lane % GROUP_ROWS;
    rowLane = lane / GROUP_ROWS;
    softmaxRow = group * GROUP_ROWS + part % SOFTMAX_PARTS * SOFTMAX_ROWS + lane % SOFTMAX_ROWS;
    softmaxLane = lane / SOFTMAX_ROWS;

    const uvec2 range = plan[p.items + 2 * gl_WorkGroupID.y + 1].xy;
#define CELL_AT(place) cellList[min(place, range.y - 1)]
    window = min(tokenOf(softmaxRow).yz, range.y);
    const uint rowCount = item.z;
    const bool working = !FAR_AHEAD || group * GROUP_ROWS < rowCount;
    const bool weighing = working && (PARTS == SOFTMAX_PARTS || part < SOFTMAX_PARTS);

    for (uint i = thread; i < 2 * CELLS; i += THREADS) tileCells[i] = CELL_AT(range.x + i);
    barrier();
    fetchKeys(0);
    if (FAR_AHEAD) fetchValues(0);
    takeQueries();
    clearSums();
    barrier();

    // Where this tile's cells are in `tileCells`.
    uint own = 0;
    stageKeys();
    barrier();
    [[dont_unroll]] for (uint first = range.x; first < range.y; first += CELLS) {
        const bool more = first + CELLS < range.y;
        const uint next = CELLS - own, laterCell = CELL_AT(first + 2 * CELLS + thread % CELLS);
        if (FAR_AHEAD && more) fetchKeys(next);
        if (!FAR_AHEAD) fetchValues(own);
        if (working) multiplyKeys();
        barrier();
        stageValues();
        tileCells[own + thread % CELLS] = laterCell;
        if (FAR_AHEAD && more) fetchValues(next);
        if (weighing) weighScores(first);
        barrier();
        if (working) correctSums();
        if (!FAR_AHEAD) fetchKeys(next);
        if (working) multiplyValues();
        barrier();
        if (FAR_AHEAD && !more) break;
        stageKeys();
        own = next;
        barrier();
    }

    if (weighing) scores[softmaxRow * SCORE_STRIDE + softmaxLane].x = total;
    barrier();
    if (weighing && softmaxLane == 0 && softmaxRow < rowCount) {
        [[unroll]] for (uint i = 1; i < SOFTMAX_LANES; ++i) total += scores[softmaxRow * SCORE_STRIDE + i].x;
        partialTotals[p.totalsOffset + slotOf(softmaxRow)] = vec2(reference, total);
    }
    if (working) storeSums(slotOf(row) * VALUE_SIZE / 4 + part * 2 * PART_OCTETS, row < rowCount);
}
