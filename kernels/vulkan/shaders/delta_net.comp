#version 450
// The operation of include/delta-net.h. A workgroup takes one value head of one chunk, and holds its state in registers
// from the first token to the last. Eight lanes share two of the state's rows, each of which belongs to one value.
// Tokens pass through shared memory a tile at a time.
#include "common.glsl"
#include "activations.glsl"
#include "columns.glsl"
#include "sums.glsl"

layout(constant_id = 1) const bool SIGMOID_GATES = false;

const uint HEAD = THREADS / 4;
const uint QUADS = HEAD / 4;
const uint LANE_QUADS = HEAD / 32;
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
// A token's decay and its beta.
shared vec2 rates[TILE];
shared vec2 scanned[TILE][HEAD / 2];

uint thread = gl_LocalInvocationID.x;
uint lane = thread % 8;
uint head = gl_WorkGroupID.x;
uint heads = gl_NumWorkGroups.x;
uint channelCount = (2 * p.keyHeads + heads) * HEAD;

uvec4 lowHalves = p.chunks[gl_WorkGroupID.y] & 0xffff, highHalves = p.chunks[gl_WorkGroupID.y] >> 16;
uint source = lowHalves.x, target = highHalves.x;
uint firstToken = lowHalves.y, firstReplayed = lowHalves.z, replayed = highHalves.z, firstLogged = lowHalves.w;
// A step is a replayed token or a new one. The state is stored after the certain steps.
uint steps = replayed + highHalves.y;
uint certain = steps - highHalves.w;

vec4 state[2][LANE_QUADS];

uint stateIndex(uint history, uint row, uint i) {
    return ((history / 2 * heads + head) * HEAD + thread / 8 * 2 + row) * QUADS + 8 * i + lane;
}

uint entryAt(uint entry) { return p.log + entry * (channelCount + 2 * heads); }

// The first three quarters of the threads each follow one channel. Heads that share a key head all compute it.
uint part = thread / HEAD;
uint channel = (part * p.keyHeads + (part < 2 ? head % p.keyHeads : head)) * HEAD + thread % HEAD;
vec3 history;

void convolveTile(uint first) {
    const bool isOwner = part == 2 || head < p.keyHeads;
    const vec4 weights = taps[channel];
    float raw[TILE];
    [[unroll]] for (uint i = 0; i < TILE; ++i) {
        const uint step = first + i;
        if (step < replayed) {
            raw[i] = kept[entryAt(firstReplayed + step) + channel];
        } else if (step < steps) {
            raw[i] = channels[(firstToken + step - replayed) * channelCount + channel];
        }
    }
    [[unroll]] for (uint i = 0; i < TILE; ++i) {
        const uint step = first + i;
        if (step >= steps) break;
        const float sum = dot(vec4(history, raw[i]), weights);
        convolved[i][thread] = sum * sigmoid(sum);
        history = vec3(history.yz, raw[i]);
        if (isOwner && step >= certain) kept[entryAt(firstLogged + step - certain) + channel] = raw[i];
        if (isOwner && step + 1 == certain) {
            [[unroll]] for (uint j = 0; j < 3; ++j) kept[3 * (target * channelCount + channel) + j] = history[j];
        }
    }
}

void findRates(uint step) {
    vec2 raw;
    if (step < replayed) {
        const uint at = entryAt(firstReplayed + step) + channelCount + head;
        raw = vec2(kept[at], kept[at + heads]);
    } else {
        const uint at = (firstToken + step - replayed) * heads + head;
        raw = vec2(alphas[at], betas[at]);
    }
    if (step >= certain) {
        const uint at = entryAt(firstLogged + step - certain) + channelCount + head;
        kept[at] = raw.x;
        kept[at + heads] = raw.y;
    }
    const float biased = raw.x + alphaBias[head];
    const float softplus = biased > 20 ? biased : log(1 + exp(biased));
    rates[step % TILE] = vec2(exp(softplus * decayRates[head]), sigmoid(raw.y));
}

// Eight lanes give a query or a key the length 1.
void normalizeVector(uint i, uint start) {
    vec4 own[LANE_QUADS];
    float squares = 0;
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) {
        [[unroll]] for (uint k = 0; k < 4; ++k) own[j][k] = convolved[i][4 * (start + 8 * j + lane) + k];
        squares += dot(own[j], own[j]);
    }
    const float factor = inversesqrt(sumOfEight(squares) + p.epsilon);
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) normalized[i][start + 8 * j + lane] = factor * own[j];
}

void scanToken(uint i) {
    vec4 key[LANE_QUADS];
    vec2 recalled = vec2(0);
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) {
        key[j] = normalized[i][QUADS + 8 * j + lane];
        recalled += vec2(dot(state[0][j], key[j]), dot(state[1][j], key[j]));
    }
    const vec2 value = vec2(convolved[i][2 * HEAD + thread / 8 * 2], convolved[i][2 * HEAD + thread / 8 * 2 + 1]);
    const float decay = rates[i].x;
    const vec2 change = (value - decay * vec2(sumOfEight(recalled.x), sumOfEight(recalled.y))) * rates[i].y;
    vec2 sums = vec2(0);
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) {
        const vec4 query = normalized[i][8 * j + lane];
        [[unroll]] for (uint row = 0; row < 2; ++row) {
            state[row][j] = decay * state[row][j] + change[row] * key[j];
            sums[row] += dot(state[row][j], query);
        }
    }
    sums = vec2(sumOfEight(sums.x), sumOfEight(sums.y));
    if (lane == 0) scanned[i][thread / 8] = sums * inversesqrt(float(HEAD));
}

vec4 scannedQuad(uint i, uint quad) { return vec4(scanned[i][2 * quad], scanned[i][2 * quad + 1]); }

vec4 opened(vec4 gate) { return (SIGMOID_GATES ? vec4(1) : gate) / (1 + exp(-gate)); }

// A thread finishes one octet of a token. `place` is that octet's in the converted copy.
void storeOctet(uint i, uint token, uint place, uint octet, Octet gate) {
    float squares = 0;
    [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) squares += dot(scannedQuad(i, 8 * j + lane), scannedQuad(i, 8 * j + lane));
    const float factor = inversesqrt(sumOfEight(squares) / HEAD + p.epsilon);
    const Octet own = Octet(factor * scannedQuad(i, 2 * octet) * norm[2 * octet] * opened(gate.low),
                            factor * scannedQuad(i, 2 * octet + 1) * norm[2 * octet + 1] * opened(gate.high));
    const uint at = (token * heads + head) * QUADS + 2 * octet;
    resultQuads[at] = own.low;
    resultQuads[at + 1] = own.high;
    if (p.copy.units != 0) storeUnit(p.copy, token, head * HEAD / 32 + place / 4, place % 4, own);
}

void main() {
    [[unroll]] for (uint row = 0; row < 2; ++row) {
        [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) state[row][j] = source == NO_STATE ? vec4(0) : states[stateIndex(source, row, j)];
    }
    history = vec3(0);
    if (part < 3 && source != NO_STATE) {
        [[unroll]] for (uint j = 0; j < 3; ++j) history[j] = kept[3 * (source * channelCount + channel) + j];
    }

    // The last quarter of the threads finish the results, so that the others can begin the next tile meanwhile.
    const uint ownToken = thread % HEAD / (HEAD / 8), place = thread % (HEAD / 8);
    const uint octet = octetIndex(p.copy.order, place / 4, place % 4);
    [[dont_unroll]] for (uint first = 0; first < steps; first += TILE) {
        const uint count = min(steps - first, TILE);
        const bool finishes = part == 3 && ownToken < count && first + ownToken >= replayed;
        const uint token = firstToken + first + ownToken - replayed;
        Octet gate;
        if (finishes) gate = Octet(gates[(token * heads + head) * QUADS + 2 * octet], gates[(token * heads + head) * QUADS + 2 * octet + 1]);
        if (part < 3) {
            convolveTile(first);
        } else if (thread % HEAD < count) {
            findRates(first + thread % HEAD);
        }
        barrier();
        if (thread < 16 * count) normalizeVector(thread / 16, thread / 8 % 2 * QUADS);
        barrier();
        [[dont_unroll]] for (uint i = 0; i < count; ++i) {
            scanToken(i);
            if (first + i + 1 != certain) continue;
            [[unroll]] for (uint row = 0; row < 2; ++row) {
                [[unroll]] for (uint j = 0; j < LANE_QUADS; ++j) states[stateIndex(target, row, j)] = state[row][j];
            }
        }
        barrier();
        if (finishes) storeOctet(ownToken, token, place, octet, gate);
    }
}
