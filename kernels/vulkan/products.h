#pragma once

#include "recorder.h"
#include "selection.h"

namespace engine {

/** Records products of quantized weights with a few tokens, dense or through a mixture of experts. */
class Products {
  public:
    static bool takes(const vk_device& device, const Selection& selection, const ggml_tensor* node);

    /** Whether the next node only adds to the product or scales it, which the shader can do as it stores. */
    static bool takes_next(const vk_device& device, const ggml_cgraph* graph, int index);

    /** `next` is that node, or null. */
    void record(Recorder& recorder, const ggml_tensor* node, const ggml_tensor* next);

  private:
    struct Inputs {
        vk_subbuffer columns;
        vk_subbuffer routes;
    };
    Inputs convert_inputs(Recorder& recorder, const ggml_tensor* node, const Constants& constants);

    /** The backend's scratch names the pipeline that filled it. This stands for ours. */
    vk_pipeline_struct converter;
    const ggml_tensor* converted_ids = nullptr;
    Constants converted_with;
};

}  // namespace engine
