// Brings the keys and values of CELLS cells to shared memory as f16, through registers, ahead of their use.

vec4 orderAs(uint type, vec4 four) { return type == F16 ? four : four.xzyw; }

// A thread's load is a unit of a quantized cell, or one octet of an f16 cell, so that neighbours read neighbours.
const uint KEY_LOADS = KEY_SIZE / (KEY_TYPE == F16 ? 8 : 32);
const uint VALUE_LOADS = VALUE_SIZE / (VALUE_TYPE == F16 ? 8 : 32);
const uint KEY_PASSES = (CELLS * KEY_LOADS + THREADS - 1) / THREADS;
const uint VALUE_PASSES = (CELLS * VALUE_LOADS + THREADS - 1) / THREADS;
Unit nextKeys[KEY_PASSES];
Unit nextValues[VALUE_PASSES];

// A last pass that is not full repeats the last load.
uint loadOf(uint pass, uint loads) {
    const uint load = gl_LocalInvocationID.x + pass * THREADS;
    return CELLS * loads % THREADS == 0 ? load : min(load, CELLS * loads - 1);
}

Unit fetchLoad(uint source, uint type, uvec2 strides, uint loads, uint pass, uint cells) {
    const uint load = loadOf(pass, loads);
    const uint start = tileCells[cells + load / loads] * strides.y + gl_WorkGroupID.x * strides.x;
    if (type != F16) return fetchUnit(source, type, start, load % loads);
    const uvec4 octet = readQuad(source, start / 16 + load % loads);
    Unit unit;
    [[unroll]] for (uint i = 0; i < 4; ++i) unit.words[i] = octet[i];
    return unit;
}

void stageLoad(Unit unit, uint type, uint stride, uint loads, uint pass) {
    const uint load = loadOf(pass, loads);
    const uint at = load / loads * stride;
    if (type == F16) {
        tile[at + load % loads] = uvec4(unit.words[0], unit.words[1], unit.words[2], unit.words[3]);
    } else {
        [[unroll]] for (uint i = 0; i < 4; ++i) tile[at + 4 * (load % loads) + i] = decodeOctet(type, unit, 0, i);
    }
}

// To transpose, a thread loads the same four values of eight cells. Neighbours take the next eight cells.
const uint BLOCKS = CELLS / 8 * VALUE_SIZE / 4;
const uint BLOCK_PASSES = (BLOCKS + THREADS - 1) / THREADS;
uvec2 nextBlocks[8 * BLOCK_PASSES];

// The block's octet of cells, and its quad of values. A pass that is not full repeats some blocks.
uvec2 blockOf(uint pass) {
    const uint block = (gl_LocalInvocationID.x + pass * THREADS) % BLOCKS;
    return uvec2(block % (CELLS / 8), block / (CELLS / 8));
}

void fetchBlock(uint pass, uint cells) {
    [[unroll]] for (uint i = 0; i < 8; ++i) {
        const uint start = tileCells[cells + 8 * blockOf(pass).x + i] * p.valueStrides.y + gl_WorkGroupID.x * p.valueStrides.x;
        nextBlocks[8 * pass + i] = valuePairs[start / 8 + blockOf(pass).y];
    }
}

void stageBlock(uint pass) {
    [[unroll]] for (uint pair = 0; pair < 2; ++pair) {
        uvec4 first, second;
        [[unroll]] for (uint i = 0; i < 4; ++i) {
            const uvec2 both = swapMiddle(uvec2(nextBlocks[8 * pass + 2 * i][pair], nextBlocks[8 * pass + 2 * i + 1][pair]));
            first[i] = both.x;
            second[i] = both.y;
        }
        const uint at = (4 * blockOf(pass).y + 2 * pair) * VALUE_STRIDE + blockOf(pass).x;
        tile[at] = first;
        tile[at + VALUE_STRIDE] = second;
    }
}

// `cells` is where the tile's cells are in `tileCells`.
void fetchKeys(uint cells) {
    [[unroll]] for (uint i = 0; i < KEY_PASSES; ++i) nextKeys[i] = fetchLoad(KEYS, KEY_TYPE, p.keyStrides, KEY_LOADS, i, cells);
}

void fetchValues(uint cells) {
    [[unroll]] for (uint i = 0; i < (VALUES_IN_KEYS ? 0 : TRANSPOSED ? BLOCK_PASSES : VALUE_PASSES); ++i) {
        if (!TRANSPOSED) nextValues[i] = fetchLoad(VALUES, VALUE_TYPE, p.valueStrides, VALUE_LOADS, i, cells);
        else fetchBlock(i, cells);
    }
}

void stageKeys() {
    [[unroll]] for (uint i = 0; i < KEY_PASSES; ++i) stageLoad(nextKeys[i], KEY_TYPE, KEY_STRIDE, KEY_LOADS, i);
}

void stageValues() {
    [[unroll]] for (uint i = 0; i < (VALUES_IN_KEYS ? 0 : TRANSPOSED ? BLOCK_PASSES : VALUE_PASSES); ++i) {
        if (!TRANSPOSED) stageLoad(nextValues[i], VALUE_TYPE, VALUE_STRIDE, VALUE_LOADS, i);
        else stageBlock(i);
    }
}
