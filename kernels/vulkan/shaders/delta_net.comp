#version 450
// The operation of include/delta-net.h. A workgroup takes one value head of one chunk, or one of its PIECES, and holds
// that state in registers from the first token to the last. Eight lanes share two of the state's rows, each of which
// belongs to one value. Tokens pass through shared memory a tile at a time.
#include "common.glsl"
#include "activations.glsl"
#include "columns.glsl"
#include "sums.glsl"

layout(constant_id = 1) const bool SIGMOID_GATES = false;
// A piece sees only some of a head's values, so it leaves their norm and their gates to delta_gates.comp.
layout(constant_id = 2) const uint PIECES = 1;

const uint HEAD = THREADS / 4;
const uint QUADS = HEAD / 4;
const uint LANE_QUADS = HEAD / 32;
const uint PIECE_ROWS = HEAD / PIECES;
const uint TILE = 8;
const uint NO_STATE = 0xffff;

layout(push_constant) uniform Parameters {
    // Each is a `DeltaChunk`.
    uvec4 chunks[6];
    // It has no units if no product reads the result.
    Copy copy;
    uint keyHeads;
    // Where the log starts in `kept`.
    uint log;
    float epsilon;
} p;

layout(binding = 1) readonly buffer Channels { float channels[]; };
layout(binding = 2) readonly buffer Gates { vec4 gates[]; };
layout(binding = 3) readonly buffer Alphas { float alphas[]; };
layout(binding = 4) readonly buffer Betas { float betas[]; };
layout(binding = 5) readonly buffer Taps { vec4 taps[]; };
layout(binding = 6) readonly buffer AlphaBias { float alphaBias[]; };
layout(binding = 7) readonly buffer DecayRates { float decayRates[]; };
layout(binding = 8) readonly buffer Norm { vec4 norm[]; };
layout(binding = 9) buffer States { vec4 states[]; };
layout(binding = 10) buffer Kept { float kept[]; };

// A token's query, key and value after the convolution, and then its query and key with the length 1.
shared float convolved[TILE][3 * HEAD];
shared vec4 normalized[TILE][2 * QUADS];
// A token's decay and its beta, and the product of its query and its key.
shared vec2 rates[TILE];
shared float overlaps[TILE];
shared float scanned[TILE][HEAD];

uint thread = gl_LocalInvocationID.x;
uint lane = thread % 8;
uint head = gl_WorkGroupID.x;
uint heads = gl_NumWorkGroups.x;
uint piece = PIECES == 1 ? 0 : gl_WorkGroupID.z;
bool scans = PIECES == 1 || thread < 4 * PIECE_ROWS;
uint firstRow = piece * PIECE_ROWS + thread / 8 * 2;
uint channelCount = (2 * p.keyHeads + heads) * HEAD;

uvec4 lowHalves = p.chunks[gl_WorkGroupID.y] & 0xffff, highHalves = p.chunks[gl_WorkGroupID.y] >> 16;
uint source = lowHalves.x, target = highHalves.x;
uint firstToken = lowHalves.y, firstReplayed = lowHalves.z, replayed = highHalves.z, firstLogged = lowHalves.w;
// A step is a replayed token or a new one. The state is stored after the certain steps.
uint steps = replayed + highHalves.y;
uint certain = steps - highHalves.w;

// The true state is `fade` times this, which saves a multiplication for each of its numbers at most tokens.
vec4 state[2][LANE_QUADS];
float fade = 1;
const float LEAST_FADE = 1e-6;

uint stateIndex(uint history, uint row, uint i) {
    return ((history / 2 * heads + head) * HEAD + firstRow + row) * QUADS + 8 * i + lane;
}

uint entryAt(uint entry) { return p.log + entry * (channelCount + 2 * heads); }

// The first three quarters of the threads each follow one channel. Heads that share a key head all compute it.
uint part = thread / HEAD;
uint channel = (part * p.keyHeads + (part < 2 ? head % p.keyHeads : head)) * HEAD + thread % HEAD;
bool convolves = part < 2 || (part == 2 && thread % HEAD / PIECE_ROWS == piece);
vec3 history;

// A tile's inputs: one channel of each token or, in the last quarter of the threads, one token's alpha and beta.
float raw[TILE];

void fetchTile(uint first) {
    if (convolves) {
        [[unroll]] for (uint i = 0; i < TILE; ++i) {
            const uint step = first + i;
            if (step < replayed) {
                raw[i] = kept[entryAt(firstReplayed + step) + channel];
            } else if (step < steps) {
                raw[i] = channels[(firstToken + step - replayed) * channelCount + channel];
            }
        }
    } else if (part == 3 && thread % HEAD < TILE) {
        const uint step = first + thread % HEAD;
        if (step < replayed) {
            const uint at = entryAt(firstReplayed + step) + channelCount + head;
            raw[0] = kept[at];
            raw[1] = kept[at + heads];
        } else if (step < steps) {
            const uint at = (firstToken + step - replayed) * heads + head;
            raw[0] = alphas[at];
            raw[1] = betas[at];
        }
    }
}

// `plain` says that the tile is full and ends before the certain steps do, as nearly all of a prompt's tiles.
void convolveTile(uint first, vec4 weights, bool plain) {
    const bool isOwner = !plain && (part == 2 || (head < p.keyHeads && piece == 0));
    [[unroll]] for (uint i = 0; i < TILE; ++i) {
        const uint step = first + i;
        if (!plain && step >= steps) break;
        const float sum = dot(vec4(history, raw[i]), weights);
        convolved[i][thread] = sum * sigmoid(sum);
        history = vec3(history.yz, raw[i]);
        if (isOwner && step >= certain) kept[entryAt(firstLogged + step - certain) + channel] = raw[i];
        if (isOwner && step + 1 == certain) {
            [[unroll]] for (uint j = 0; j < 3; ++j) kept[3 * (target * channelCount + channel) + j] = history[j];
        }
    }
}

// `weights` are the head's bias of alpha and its rate of decay.
void findRates(uint step, vec2 weights) {
    if (step >= certain && piece == 0) {
        const uint at = entryAt(firstLogged + step - certain) + channelCount + head;
        kept[at] = raw[0];
        kept[at + heads] = raw[1];
    }
    const float biased = raw[0] + weights.x;
    const float softplus = biased > 20 ? biased : log(1 + exp(biased));
    rates[step % TILE] = vec2(exp(softplus * weights.y), sigmoid(raw[1]));
}

vec4 convolvedQuad(uint i, uint quad) {
    return vec4(convolved[i][4 * quad], convolved[i][4 * quad + 1], convolved[i][4 * quad + 2], convolved[i][4 * quad + 3]);
}

// Eight lanes give a token's query and key the length 1.
void normalizeToken(uint i) {
    vec4 query[LANE_QUADS], key[LANE_QUADS];
    vec3 sums = vec3(0);
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) {
        query[j] = convolvedQuad(i, 8 * j + lane);
        key[j] = convolvedQuad(i, QUADS + 8 * j + lane);
        sums += vec3(dot(query[j], query[j]), dot(key[j], key[j]), dot(query[j], key[j]));
    }
    [[unroll]] for (uint k = 0; k < 3; ++k) sums[k] = sumOfEight(sums[k]);
    // The query also gets the scale of the result.
    const vec2 factors = inversesqrt(vec2(HEAD, 1) * (sums.xy + p.epsilon));
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) {
        normalized[i][8 * j + lane] = factors.x * query[j];
        normalized[i][QUADS + 8 * j + lane] = factors.y * key[j];
    }
    if (lane == 0) overlaps[i] = factors.x * factors.y * sums.z;
}

// The query reads the state before the token changes it, so that all sums across lanes are under way together.
void scanToken(uint i) {
    vec4 key[LANE_QUADS];
    vec2 recalled = vec2(0), answered = vec2(0);
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) {
        key[j] = normalized[i][QUADS + 8 * j + lane];
        const vec4 query = normalized[i][8 * j + lane];
        [[unroll]] for (uint k = 0; k < 4; ++k) {
            const vec2 rows = vec2(state[0][j][k], state[1][j][k]);
            recalled = fma(rows, vec2(key[j][k]), recalled);
            answered = fma(rows, vec2(query[k]), answered);
        }
    }
    // Even lanes end with the first row's answer, and odd ones with the second's.
    const bool odd = lane % 2 != 0;
    vec3 sums = vec3(recalled, odd ? answered.y : answered.x);
    sums += subgroupShuffleXor(vec3(recalled, odd ? answered.x : answered.y), 1);
    sums += subgroupShuffleXor(sums, 2);
    sums += subgroupShuffleXor(sums, 4);

    const vec2 value = vec2(convolved[i][2 * HEAD + firstRow], convolved[i][2 * HEAD + firstRow + 1]);
    fade *= rates[i].x;
    vec2 change = (value - fade * sums.xy) * rates[i].y;
    if (lane < 2) scanned[i][firstRow + lane] = fade * sums.z + (odd ? change.y : change.x) * overlaps[i];
    if (fade < LEAST_FADE) {
        [[unroll]] for (uint j = 0; j < 2 * LANE_QUADS; ++j) state[j % 2][j / 2] *= fade;
        fade = 1;
    }
    change /= fade;
    [[unroll]] for (uint j = 0; j < 2 * LANE_QUADS; ++j) state[j % 2][j / 2] += change[j % 2] * key[j / 2];
}

void scanTile(uint first, uint count) {
    [[dont_unroll]] for (uint i = 0; i < count; ++i) {
        scanToken(i);
        if (first + i + 1 != certain) continue;
        [[unroll]] for (uint j = 0; j < 2 * LANE_QUADS; ++j) states[stateIndex(target, j % 2, j / 2)] = fade * state[j % 2][j / 2];
    }
}

vec4 scannedQuad(uint i, uint quad) {
    return vec4(scanned[i][4 * quad], scanned[i][4 * quad + 1], scanned[i][4 * quad + 2], scanned[i][4 * quad + 3]);
}

#include "delta-gates.glsl"

void main() {
    [[unroll]] for (uint j = 0; j < 2 * LANE_QUADS; ++j) {
        state[j % 2][j / 2] = source == NO_STATE || !scans ? vec4(0) : states[stateIndex(source, j % 2, j / 2)];
    }
    history = vec3(0);
    if (convolves && source != NO_STATE) {
        [[unroll]] for (uint j = 0; j < 3; ++j) history[j] = kept[3 * (source * channelCount + channel) + j];
    }
    const vec4 weights = part < 3 ? taps[channel] : vec4(alphaBias[head], decayRates[head], 0, 0);

    // The last quarter of the threads finish the results, so that the others can begin the next tile meanwhile. Each
    // has one octet of a token, and `place` is that octet's in the converted copy.
    const uint ownToken = thread % HEAD / (HEAD / 8), place = thread % (HEAD / 8);
    const uint octet = octetIndex(p.copy.order, place / 4, place % 4);
    fetchTile(0);
    [[dont_unroll]] for (uint first = 0; first < steps; first += TILE) {
        const uint count = min(steps - first, TILE);
        const bool finishes = part == 3 && ownToken < count && first + ownToken >= replayed;
        const uint token = firstToken + first + ownToken - replayed;
        if (convolves && first + TILE < certain) {
            convolveTile(first, weights, true);
        } else if (convolves) {
            convolveTile(first, weights, false);
        } else if (part == 3 && thread % HEAD < count) {
            findRates(first + thread % HEAD, weights.xy);
        }
        Octet gate;
        if (finishes && PIECES == 1) gate = gateAt(token * heads + head, octet);
        fetchTile(first + TILE);
        barrier();
        if (thread < 8 * count) normalizeToken(thread / 8);
        barrier();
        if (scans) scanTile(first, count);
        barrier();
        if (finishes && PIECES == 1) {
            storeOctet(token, heads, head, place, gatedOctet(ownToken, octet, gate));
        } else if (finishes && 8 * octet / PIECE_ROWS == piece) {
            storeValues(token * heads + head, octet, Octet(scannedQuad(ownToken, 2 * octet), scannedQuad(ownToken, 2 * octet + 1)));
        }
    }
}
