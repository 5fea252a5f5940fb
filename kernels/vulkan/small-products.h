// Products with small unquantized weights, such as a router's. From nine tokens upstream gives them to its tiled
// shader, where a few workgroups do all the work.
#pragma once

#include "recorder.h"
#include "selection.h"

namespace engine {

bool is_small_product(const vk_device& device, const Selection& selection, const ggml_tensor* node);

/** Has upstream's matrix-vector shader take the tokens as a batch. */
void record_small_product(Recorder& recorder, const ggml_tensor* node);

}  // namespace engine
