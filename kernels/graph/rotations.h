#pragma once

#include "exports.h"
#include "graph.h"

namespace engine {

/** Has attention, and the writes to a quantized cache, do the Hadamard rotations next to them. False if none does. */
bool fuse_rotations(Graph& graph, const Placement& placement);

}  // namespace engine
