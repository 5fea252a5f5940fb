// What the two shaders for quantized weights times a few columns have in common.
#include "common.glsl"

layout(constant_id = 2) const uint TYPE = 2;

layout(push_constant) uniform Parameters {
    uint rows;
    uint rowUnits;
    uint rowBytes;
    uint expertBytes;
    uint columns;
    // A power of two, from 8. It is how many threads share a row in product.comp.
    uint rowThreads;
    uint epilogue;
    uint operandRowStride;
    uint operandColumnStride;
} p;
const uint ADD = 1, MULTIPLY = 2;

layout(binding = 0) readonly buffer WeightWords { uint weightWords[]; };
layout(binding = 0) readonly buffer WeightQuads { uvec4 weightQuads[]; };
// Both are as product_inputs.comp writes them.
layout(binding = 1) readonly buffer Inputs { uvec4 inputs[]; };
layout(binding = 2) readonly buffer Routes { uvec4 routes[]; };
layout(binding = 3) readonly buffer Operand { float operand[]; };
layout(binding = 4) writeonly buffer Result { float result[]; };

uint readWord(uint source, uint index) { return weightWords[index]; }
uvec4 readQuad(uint source, uint index) { return weightQuads[index]; }
#include "dequantize.glsl"

void storeResult(uint row, uint column, float sum) {
    const uint at = column * p.operandColumnStride + row * p.operandRowStride;
    if (p.epilogue == ADD) sum += operand[at];
    if (p.epilogue == MULTIPLY) sum *= operand[at];
    result[column * p.rows + row] = sum;
}
