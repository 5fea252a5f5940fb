// Sends a custom operation to the device that runs it.
#pragma once

#include "ggml-backend.h"

namespace engine {

/** True if the device that holds `operand` has a kernel of ours for the node, which will then run there. */
bool give_to_kernel(ggml_backend_sched_t scheduler, ggml_tensor* node, const ggml_tensor* operand);

}  // namespace engine
