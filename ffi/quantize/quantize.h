// Writing quantized models. A call runs to the end of the file, so it reports its progress on standard output, as
// lines of "DONE TOTAL" tensors.
#pragma once

#include "shared/reply.h"

// Removes `path` and exits when this process is interrupted or its parent ends.
ENGINE_API void engine_discard_when_stopped(const char* path);

// Writes `source` to `output` with llama.cpp's mix of types for `file_type`. `imatrix` may be empty.
ENGINE_API int32_t engine_quantize(const char* source, const char* output, int32_t file_type, const char* imatrix,
                                   int32_t threads);

// Writes a stamped model, once llama.cpp has shown on the backend `cpu_library` that it could run it. `shards` is a
// list of NUL-terminated paths that ends with an empty one. `types` has a ggml type for each of their tensors, in
// order, and those that become Q4_0 are rotated.
ENGINE_API int32_t engine_quantize_rotated(const char* shards, const char* output, const int32_t* types,
                                           const char* imatrix, int32_t threads, const char* cpu_library);
