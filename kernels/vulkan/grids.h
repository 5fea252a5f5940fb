// The tables of ggml's IQ2 and IQ3 formats, for `shaders/dequantize-weights.glsl`.
#pragma once

#include <optional>

#include "recorder.h"

namespace engine {

/** Nothing if the type has no grid. The first call that needs one copies them all to the device. */
std::optional<vk_subbuffer> grid_of(Recorder& recorder, ggml_type type);

}  // namespace engine
