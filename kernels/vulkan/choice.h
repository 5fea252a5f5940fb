// Records the choice of cells for sparse attention.
#pragma once

#include "recorder.h"
#include "sparse-attention.h"

namespace engine {

bool supports(const vk_device& device, const ggml_tensor* node, const Choice& choice);

void record(Recorder& recorder, const ggml_tensor* node, const Choice& choice);

}  // namespace engine
