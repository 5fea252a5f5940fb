// How the threads of one node share its work and its scratch memory.
#pragma once

#include <cstdint>

#include "ggml-cpu-impl.h"

namespace engine {

constexpr size_t CACHE_LINE = 64;

/** The node's scratch memory from its first whole cache line, for which its size must leave room. */
inline char* aligned_scratch(const ggml_compute_params& params) {
    return reinterpret_cast<char*>(GGML_PAD(reinterpret_cast<uintptr_t>(params.wdata), CACHE_LINE));
}

inline int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

/** Waits for all threads, and gives each the number of its first task. */
inline int64_t first_task(const ggml_compute_params& params) {
    if (params.ith == 0) ggml_threadpool_chunk_set(params.threadpool, params.nth);
    ggml_barrier(params.threadpool);
    return params.ith;
}

/** The lowest number that no thread has had. */
inline int64_t next_task(const ggml_compute_params& params) { return ggml_threadpool_chunk_add(params.threadpool, 1); }

}  // namespace engine
