#pragma once

#include "ggml.h"

namespace engine {

/** The function that computes a delta-net operation, in the widest variant that this processor runs. */
ggml_custom_op_t cpu_scan();

}  // namespace engine
