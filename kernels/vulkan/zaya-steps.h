// The custom operations of `include/zaya`.
#pragma once

#include "recorder.h"

namespace engine {

bool is_zaya_step(const ggml_tensor* node);

bool supports_zaya_step(const vk_device& device, const ggml_tensor* node);

void record_zaya_step(Recorder& recorder, const ggml_tensor* node);

}  // namespace engine
