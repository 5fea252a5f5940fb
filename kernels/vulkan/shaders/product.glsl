// What the shaders for the `Product` of include/product.h have in common.
#include "common.glsl"
#include "activations.glsl"
#include "columns.glsl"

layout(push_constant) uniform Parameters {
    // For each matrix: its rows, the byte at which it starts, the word at which its bias does, and its result's float.
    uvec4 rows;
    uvec4 weights;
    uvec4 biases;
    uvec4 results;
    // What a gated product writes for the next one, or where experts' results wait for their sum. It may have no units.
    Copy copy;
    uint rowUnits;
    uint rowBytes;
    uint expertRows;
    uint columns;
    // A power of two, from 8. It is how many threads share a row in product.comp.
    uint rowThreads;
    // The octet at which the inputs' numbers start.
    uint inputOctets;
    // How many columns of the result have one input.
    uint sharing;
    // A bit for each of the operands below, and one that says whether the result is wanted in f32.
    uint present;
    uint activation;
    float alpha;
    float limit;
} p;
const uint ROUTER_WEIGHTS = 1, FIRST_ADDEND = 2, SECOND_ADDEND = 4, ADDEND_GATE = 8, EXPERT_SCALES = 16, VALUES = 32;

// A bias that the product lacks, and the id of no expert, whose product is zero.
const uint NONE = ~0u;

// One range holds all the matrices and biases.
layout(binding = 1) readonly buffer WeightWords { uint weightWords[]; };
layout(binding = 1) readonly buffer WeightQuads { uvec4 weightQuads[]; };
layout(binding = 2) readonly buffer Inputs { uvec4 inputs[]; };
layout(binding = 2) readonly buffer InputScales { float inputScales[]; };
layout(binding = 3) readonly buffer Routes { uvec4 routes[]; };
layout(binding = 3) readonly buffer Ids { uint ids[]; };
layout(binding = 4) readonly buffer RouterWeights { float routerWeights[]; };
layout(binding = 5) readonly buffer FirstAddend { float firstAddend[]; };
layout(binding = 6) readonly buffer SecondAddend { float secondAddend[]; };
layout(binding = 5) readonly buffer FirstAddendQuads { vec4 firstAddendQuads[]; };
layout(binding = 6) readonly buffer SecondAddendQuads { vec4 secondAddendQuads[]; };
layout(binding = 7) readonly buffer AddendGate { float addendGate[]; };
layout(binding = 8) readonly buffer ExpertScales { float expertScales[]; };
layout(binding = 9) readonly buffer Grids { uint grids[]; };

// The matrices' workgroups follow one another, and each has 2^`shift` rows. Gives a workgroup's matrix and first row.
uvec2 matrixAndRow(uint shift) {
    uvec2 found = uvec2(0, gl_WorkGroupID.x);
    [[unroll]] for (uint matrix = 0; matrix < 3; ++matrix) {
        const uint groups = (p.rows[matrix] + (1 << shift) - 1) >> shift;
        if (found.x == matrix && found.y >= groups) found = uvec2(matrix + 1, found.y - groups);
    }
    return uvec2(found.x, found.y << shift);
}

float biasOf(uint matrix, uint expert, uint row) {
    if (p.biases[matrix] == NONE || expert == NONE) return 0;
    return uintBitsToFloat(weightWords[p.biases[matrix] + expert * p.expertRows + row]);
}

float scaleOf(uint expert) { return (p.present & EXPERT_SCALES) != 0 && expert != NONE ? expertScales[expert] : 1; }

float routerWeightOf(uint column) { return (p.present & ROUTER_WEIGHTS) != 0 ? routerWeights[column] : 1; }

float firstAddendFactor(uint column) { return (p.present & ADDEND_GATE) != 0 ? sigmoid(addendGate[column]) : 1; }

// Adds the addends.
void storeResult(uint matrix, uint row, uint column, float value) {
    const uint at = column * p.rows[matrix] + row;
    if ((p.present & FIRST_ADDEND) != 0) value += firstAddend[at] * firstAddendFactor(column);
    if ((p.present & SECOND_ADDEND) != 0) value += secondAddend[at];
    result[p.results[matrix] + at] = value;
}

// The same for four rows, where the matrix has a multiple of four.
void storeQuad(uint matrix, uint row, uint column, vec4 values) {
    const uint at = (column * p.rows[matrix] + row) / 4;
    if ((p.present & FIRST_ADDEND) != 0) values += firstAddendQuads[at] * firstAddendFactor(column);
    if ((p.present & SECOND_ADDEND) != 0) values += secondAddendQuads[at];
    resultQuads[p.results[matrix] / 4 + at] = values;
}

void storeResults(uint matrix, uint row, uint column, Octet values) {
    storeQuad(matrix, row, column, values.low);
    if (row + 4 < p.rows[matrix]) storeQuad(matrix, row + 4, column, values.high);
}
