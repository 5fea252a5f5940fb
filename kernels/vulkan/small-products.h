// Products with small unquantized weights, such as a router's. Upstream leaves most of the device idle on them. From
// nine tokens it uses its tiled shader, where a few workgroups do all the work. With fewer tokens it has one workgroup
// for each row, and a router may have fewer rows than the device has compute units.
#pragma once

#include "recorder.h"
#include "selection.h"

namespace engine {

bool is_small_product(const vk_device& device, const Selection& selection, const ggml_tensor* node);

/** Has upstream's matrix-vector shader take the tokens as a batch. */
void record_small_product(Recorder& recorder, const ggml_tensor* node);

}  // namespace engine
