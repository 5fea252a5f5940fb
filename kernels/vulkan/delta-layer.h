// Records a delta-net layer.
#pragma once

#include "delta-net.h"
#include "recorder.h"

namespace engine {

bool supports(const vk_device& device, const ggml_tensor* node, const DeltaNet& layer);

void record(Recorder& recorder, const ggml_tensor* node, const DeltaNet& layer);

}  // namespace engine
