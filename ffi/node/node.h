// Offers this process's devices to other machines through ggml's RPC backend, and asks other nodes about theirs.
#pragma once

#include "shared/reply.h"

// Serves the devices in the comma-separated list `devices`, and returns only when that fails. `descriptions` has a line
// for each, and `cache` may be empty. A backend without our hooks ignores `descriptions` and `cache_bytes`.
ENGINE_API int32_t engine_node_serve(const char* endpoint, const char* devices, const char* descriptions,
                                     int32_t threads, const char* cache, int64_t cache_bytes);

// The description that a connected node gives of one of its devices. It is empty if either side lacks our hooks.
ENGINE_API int32_t engine_node_describe(const char* device);
