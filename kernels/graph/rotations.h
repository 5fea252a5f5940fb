#pragma once

#include "exports.h"
#include "graph.h"

namespace engine {

/**
 * Merges Hadamard rotations into their neighbours: a rotation of keys or values into their write to a quantized cache,
 * and a rotation of attention's result into the attention. Returns whether any was merged.
 */
bool fuse_rotations(Graph& graph, const Placement& placement);

}  // namespace engine
