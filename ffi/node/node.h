// Offers this process's devices to other machines, through ggml's RPC backend.
#pragma once

#include "shared/reply.h"

// Serves the devices in the comma-separated list `devices`, and returns only when that fails. `cache` may be empty.
ENGINE_API int32_t engine_node_serve(const char* endpoint, const char* devices, int32_t threads, const char* cache);
