#version 450
// Copies a chunk's keys or values to f16, as [head][cell], and pads the cells with zeros.
#include "common.glsl"

layout(constant_id = 1) const uint TYPE = 1;
layout(constant_id = 2) const uint HEAD_SIZE = 128;

layout(push_constant) uniform Parameters {
    uint listStart;
    uint cells;
    uint paddedCells;
    uint heads;
    uint headStride;
    uint cellStride;
} p;

layout(binding = 0) readonly buffer Words { uint words[]; };
layout(binding = 0) readonly buffer Quads { uvec4 quads[]; };
layout(binding = 1) readonly buffer Cells { uint cellList[]; };
layout(binding = 2) writeonly buffer Copy { uvec4 copy[]; };

uint readWord(uint source, uint index) { return words[index]; }
uvec4 readQuad(uint source, uint index) { return quads[index]; }
#include "dequantize.glsl"

const uint OCTETS = HEAD_SIZE / 8;

uvec4 readOctet(uint start, uint octet) {
    if (TYPE == F16) return quads[start / 16 + octet];
    // Each thread decodes the one octet that it writes, so that neighbours write neighbours.
    const uint block = start + blockOffset(TYPE, octet / 4);
    const uint first = block / 4 + (TYPE == Q8_0 ? octet % 4 : octet % 2) * 2;
    Unit unit;
    unit.odd = (block & 2) != 0;
    [[unroll]] for (uint i = 0; i < 3; ++i) unit.words[i] = words[first + i];
    unit.words[3] = words[block / 4];
    const uvec2 bytes = bytesAfterScale(unit, 0);
    const uvec4 values = TYPE == Q8_0 ? scaleBytes(bytes ^ 0x80808080, 255, 128, halfAt(unit, 3), 0.0hf)
                                      : scaleBytes(bytes >> (octet % 4 / 2 * 4), 15, 8, halfAt(unit, 3), 0.0hf);
    return uvec4(swapMiddle(values.xy), swapMiddle(values.zw));
}

void main() {
    // A workgroup takes 16 cells of one head.
    const uint head = gl_WorkGroupID.x;
    for (uint first = 16 * gl_WorkGroupID.y; first < p.paddedCells; first += 16 * gl_NumWorkGroups.y) {
        [[unroll]] for (uint pass = 0; pass < 16 * OCTETS / THREADS; ++pass) {
            const uint i = gl_LocalInvocationID.x + pass * THREADS;
            const uint place = first + i / OCTETS;
            const uint cell = cellList[p.listStart + min(place, p.cells - 1)];
            const uvec4 octet = readOctet(cell * p.cellStride + head * p.headStride, i % OCTETS);
            copy[(head * p.paddedCells + first) * OCTETS + i] = place < p.cells ? octet : uvec4(0);
        }
    }
}
