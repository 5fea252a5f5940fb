#version 450
// Follows an experts' product with tiles. It adds up each token's results, which that left in f16, and the addends.
#define RESULT_ACCESS
#include "product.glsl"

layout(constant_id = 1) const uint CHOICES = 8;

void main() {
    // A workgroup takes 64 values of several tokens, which lie side by side.
    const uint token = gl_GlobalInvocationID.x / 8, place = 8 * gl_WorkGroupID.y + gl_LocalInvocationID.x % 8;
    if (token * CHOICES >= p.columns) return;
    Octet sum = Octet(vec4(0), vec4(0));
    [[unroll]] for (uint choice = 0; choice < CHOICES; ++choice) {
        const uint column = token * CHOICES + choice;
        const float scale = result[p.copy.scales + place / 2 * p.columns + column];
        const uvec4 octet = resultOctets[p.copy.octets + placeIn(TILES, p.columns, column, place)];
        sum.low += scale * fromHalves(octet.xy).xzyw;
        sum.high += scale * fromHalves(octet.zw).xzyw;
    }
    storeResults(0, 8 * place, token, sum);
}
