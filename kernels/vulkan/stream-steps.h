// Records the steps of hyper-connections.
#pragma once

#include "recorder.h"
#include "streams.h"

namespace engine {

bool supports(const vk_device& device, const ggml_tensor* node, const StreamStep& step);

void record(Recorder& recorder, const ggml_tensor* node, const StreamStep& step);

}  // namespace engine
