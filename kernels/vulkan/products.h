// Records products of weights with any number of tokens, dense or through a mixture of experts.
#pragma once

#include "product.h"
#include "recorder.h"

namespace engine {

bool supports(const vk_device& device, const ggml_tensor* node, const Product& product);

void record(Recorder& recorder, const ggml_tensor* node, const Product& product);

void record(Recorder& recorder, const ggml_tensor* node, const Routes& routes);

}  // namespace engine
