#pragma once

#include "operations.h"

namespace engine {

// A step of a ZAYA layer, as one operation or as ggml's own. Its results are joined into one.
ggml_tensor* zaya_step(Operands& operands, const Json& operation, bool fused);

}  // namespace engine
