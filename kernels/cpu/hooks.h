// What llama.cpp's CPU backend calls, in its variant for Zen 4 and later.
#pragma once

#include "ggml-cpu-impl.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Every thread calls it. Returns false, having done nothing, if the node is not ours. */
bool engine_cpu_compute(const struct ggml_compute_params* params, struct ggml_tensor* node);

/** The scratch memory that a node needs if it is ours. */
size_t engine_cpu_work_size(const struct ggml_tensor* node, int threads);

/** Null unless `name` is one of our functions. */
void* engine_cpu_proc_address(const char* name);

#ifdef __cplusplus
}
#endif
