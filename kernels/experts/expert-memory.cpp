#include "expert-memory.h"

#include <algorithm>
#include <stdexcept>
#include <string>

namespace engine {

void resize_axis(ggml_tensor& tensor, int axis, int64_t size) {
    tensor.ne[axis] = size;
    for (int i = axis + 1; i < GGML_MAX_DIMS; ++i) tensor.nb[i] = tensor.nb[i - 1] * tensor.ne[i - 1];
}

ggml_tensor ExpertPart::place_in(const ggml_tensor* tensor, int32_t index) const {
    ggml_tensor place = *tensor;
    resize_axis(place, axis, 1);
    place.data = static_cast<char*>(tensor->data) + index * expert_bytes();
    return place;
}

ExpertTensors ExpertMemory::add(const std::vector<ExpertPart>& parts, int64_t experts) {
    struct End {
        int buffer;
        size_t offset;
    };
    std::map<ggml_backend_buffer_type_t, End> ends;
    ExpertTensors added;
    for (const ExpertPart& part : parts) {
        ggml_tensor& tensor = tensors.emplace_back(*part.original);
        tensor.buffer = nullptr;
        tensor.data = nullptr;
        resize_axis(tensor, part.axis, experts);
        added.push_back(&tensor);

        const ggml_backend_buffer_type_t type = part.buffer_type();
        const size_t alignment = ggml_backend_buft_get_alignment(type);
        const size_t bytes = GGML_PAD(ggml_backend_buft_get_alloc_size(type, &tensor), alignment);
        End& end = ends[type];
        if (end.offset > 0 && end.offset + bytes > ggml_backend_buft_get_max_size(type)) end = {end.buffer + 1, 0};
        Buffer& buffer = buffers[{type, end.buffer}];
        buffer.tensors.push_back({&tensor, end.offset});
        end.offset += bytes;
        buffer.bytes = std::max(buffer.bytes, end.offset);
    }
    return added;
}

void ExpertMemory::allocate(bool is_dry_run) {
    for (auto& [key, buffer] : buffers) {
        buffer.memory.reset(ggml_backend_buft_alloc_buffer(key.first, is_dry_run ? 0 : buffer.bytes));
        ggml_backend_buffer_t memory = buffer.memory.get();
        if (!memory) {
            throw std::runtime_error(std::string("unable to allocate ") + ggml_backend_buft_name(key.first) +
                                     " buffer for the expert cache");
        }
        // The scheduler runs a product on the device that holds its weights.
        ggml_backend_buffer_set_usage(memory, GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        // A page that has never been written would still count as free in the next model's estimate.
        ggml_backend_buffer_clear(memory, 0);
        for (const auto& [tensor, offset] : buffer.tensors) {
            if (is_dry_run) {
                tensor->buffer = memory;
            } else {
                ggml_backend_tensor_alloc(memory, tensor,
                                          static_cast<char*>(ggml_backend_buffer_get_base(memory)) + offset);
            }
        }
    }
}

void ExpertMemory::count_into(BytesByBufferType& bytes) const {
    for (const auto& [key, buffer] : buffers) bytes[key.first] += buffer.bytes;
}

}  // namespace engine
