#version 450
// The operation of include/zaya/convolution.h. A workgroup takes one query or key head of one token, and with a key
// head the value head of that number. A head has at most as many channels as a workgroup has threads.
#include "common.glsl"
#include "sums.glsl"

layout(constant_id = 1) const uint SIZE = 128;
layout(constant_id = 2) const uint TYPE = 0;

layout(push_constant) uniform Parameters {
    uint queryHeads;
    uint keyHeads;
    // Tokens of each sequence.
    uint tokens;
    // From one result to the next.
    uint stride;
    float epsilon;
} p;

layout(binding = 0) writeonly buffer Results { float results[]; };
layout(binding = 1) readonly buffer Query { float query[]; };
layout(binding = 2) readonly buffer Key { float key[]; };
layout(binding = 3) readonly buffer CurrentValue { float currentValue[]; };
layout(binding = 4) readonly buffer DelayedValue { float delayedValue[]; };
layout(binding = 5) readonly buffer Earlier { float earlier[]; };
layout(binding = 6) readonly buffer ChannelTaps { vec2 channelTaps[]; };
layout(binding = 7) readonly buffer ChannelBias { float channelBias[]; };
layout(binding = 8) readonly buffer HeadTaps { uvec4 headTaps[]; };
layout(binding = 9) readonly buffer HeadBias { float headBias[]; };
layout(binding = 10) readonly buffer Temperature { float temperature[]; };

// The first convolution's result for the token before this one, and then for this one.
shared float inputs[2 * SIZE];
shared float convolved[SIZE];

uvec4 wordsAt(uint matrix, uint index) {
    return headTaps[index];
}

#include "row-product.glsl"

// A channel of the queries, keys and delayed values, in that order, so many tokens before this workgroup's.
float kept(uint channel, uint ago) {
    const uint queries = p.queryHeads * SIZE, keys = p.keyHeads * SIZE, values = keys / 2;
    const uint sequence = gl_WorkGroupID.y / p.tokens, place = gl_WorkGroupID.y % p.tokens;
    if (place < ago) return earlier[2 * (sequence * (queries + keys + values) + channel) + 2 + place - ago];
    const uint token = gl_WorkGroupID.y - ago;
    if (channel < queries) return query[token * queries + channel];
    if (channel < queries + keys) return key[token * keys + channel - queries];
    return delayedValue[token * values + channel - queries - keys];
}

// Writes this token's place in a channel's history. A sequence's first token also writes the two before it.
void remember(uint channel, vec3 lastThree) {
    const uint channels = (2 * p.queryHeads + 3 * p.keyHeads) * SIZE / 2;
    const uint sequence = gl_WorkGroupID.y / p.tokens, place = gl_WorkGroupID.y % p.tokens;
    const uint at = 3 * p.stride + (sequence * channels + channel) * (2 + p.tokens) + place;
    results[at + 2] = lastThree.z;
    if (place > 0) return;
    results[at] = lastThree.x;
    results[at + 1] = lastThree.y;
}

vec3 lastThreeOf(uint channel) {
    return vec3(kept(channel, 2), kept(channel, 1), kept(channel, 0));
}

float queryKeyMean(uint head, uint i) {
    const uint group = p.queryHeads / p.keyHeads;
    if (head < p.queryHeads) return (kept(head * SIZE + i, 0) + kept((p.queryHeads + head / group) * SIZE + i, 0)) / 2;
    float queries = 0;
    for (uint each = 0; each < group; ++each) queries += kept(((head - p.queryHeads) * group + each) * SIZE + i, 0);
    return (queries / group + kept(head * SIZE + i, 0)) / 2;
}

void main() {
    const uint i = gl_LocalInvocationID.x, head = gl_WorkGroupID.x, token = gl_WorkGroupID.y;
    const uint channels = (p.queryHeads + p.keyHeads) * SIZE, channel = head * SIZE + i;
    float value = 0;
    if (i < SIZE) {
        const vec3 history = lastThreeOf(channel);
        remember(channel, history);
        inputs[i] = dot(channelTaps[channel], history.xy) + channelBias[channel];
        inputs[SIZE + i] = dot(channelTaps[channel], history.yz) + channelBias[channel];
        value = headBias[channel] + queryKeyMean(head, i);
    }
    barrier();
    for (uint row = i / 8; row < SIZE; row += THREADS / 8) {
        const uint at = head * SIZE + row;
        const float sum = rowProduct(0, TYPE, at, 0) + rowProduct(0, TYPE, channels + at, SIZE);
        if (i % 8 == 0) convolved[row] = sum;
    }
    barrier();
    if (i < SIZE) value += convolved[i];
    value *= inversesqrt(sumOfAll(value * value) / SIZE + p.epsilon);
    if (i >= SIZE) return;

    if (head < p.queryHeads) {
        results[token * p.queryHeads * SIZE + channel] = value;
        return;
    }
    const uint keys = p.keyHeads * SIZE, values = keys / 2, own = channel - p.queryHeads * SIZE, at = token * keys + own;
    results[p.stride + at] = value * temperature[head - p.queryHeads];
    if (own < values) {
        results[2 * p.stride + at] = currentValue[token * values + own];
        return;
    }
    const vec3 delayed = lastThreeOf(channels + own - values);
    remember(channels + own - values, delayed);
    results[2 * p.stride + at] = delayed.y;
}
