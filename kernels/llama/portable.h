// The functions that compute our custom operations on any processor, each in the widest variant that this one runs.
#pragma once

#include "llama.h"
#include "selection.h"

namespace engine {

ggml_custom_op_t cpu_scan();
ggml_custom_op_t cpu_chooser();
ggml_custom_op_t cpu_list_reader();

}  // namespace engine

/**
 * The function for a custom operation, or null if the CPU has none in this selection. A node on the CPU needs it, since
 * the function in an operation that it is sent lies in the server's process. The bridge finds it by this name.
 */
extern "C" LLAMA_API ggml_custom_op_t engine_cpu_function(const ggml_tensor* node, const engine::Selection& selection);
