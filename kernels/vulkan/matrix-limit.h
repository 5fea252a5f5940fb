#pragma once

#include "matrix-loop.h"
#include "recorder.h"

namespace engine {

bool supports(const vk_device& device, const ggml_tensor* node, const MatrixLoop& loop);

void record(Recorder& recorder, const ggml_tensor* node, const MatrixLoop& loop);

}  // namespace engine
