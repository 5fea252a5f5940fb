// Records the conversion of values to the columns that products read.
#pragma once

#include "columns.h"
#include "recorder.h"

namespace engine {

/** The `Copy` of shaders/columns.glsl. */
struct ShaderCopy {
    uint32_t units, order, scales, octets;
};

/** A copy that starts at the float `start` of its node. */
ShaderCopy copy_at(const Columns& columns, size_t start, UnitOrder order);

/** All zeros if `columns` has no such copy. */
ShaderCopy copy_of(const Columns& columns, uint32_t index);

/** How a shader that includes shaders/conversion.glsl is dispatched. */
struct ColumnWork {
    /** A workgroup's threads, and the octets that each holds. */
    uint32_t threads, held;
    std::array<uint32_t, 3> workgroups;
};

/** With `needs_whole_column`, as for a norm, no column is divided among workgroups. */
ColumnWork work_for(const vk_device& device, const Columns& result, bool needs_whole_column);

bool supports(const vk_device& device, const ggml_tensor* node, const Conversion& conversion);

void record(Recorder& recorder, const ggml_tensor* node, const Conversion& conversion);

}  // namespace engine
