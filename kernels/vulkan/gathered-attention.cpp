#include "gathered-attention.h"

#include "shaders.h"

namespace engine {
namespace {

/** As llama.cpp pads its own views of the cache, which selects upstream's fastest shaders. */
uint32_t padded_cells(const Chunk& chunk) { return GGML_PAD(chunk.cells, 256); }

size_t mask_bytes(const Chunk& chunk) { return size_t(padded_cells(chunk)) * chunk.tokens * sizeof(ggml_fp16_t); }

ggml_tensor f16_tensor(const Scratch& memory, size_t offset, int64_t columns, int64_t rows, int64_t layers) {
    ggml_tensor tensor{};
    tensor.type = GGML_TYPE_F16;
    tensor.buffer = memory.get();
    tensor.data = static_cast<char*>(ggml_backend_buffer_get_base(memory.get())) + offset;
    const int64_t sizes[] = {columns, rows, layers, 1};
    for (int i = 0; i < 4; ++i) {
        tensor.ne[i] = sizes[i];
        tensor.nb[i] = i == 0 ? sizeof(ggml_fp16_t) : tensor.nb[i - 1] * sizes[i - 1];
    }
    return tensor;
}

/** Entries `first` to `first + count` of a tensor's third dimension. */
ggml_tensor slice(const ggml_tensor* whole, size_t first, int64_t count) {
    ggml_tensor part = *whole;
    part.view_src = whole->view_src ? whole->view_src : const_cast<ggml_tensor*>(whole);
    part.view_offs += first * whole->nb[2];
    part.data = static_cast<char*>(whole->data) + first * whole->nb[2];
    part.ne[2] = count;
    return part;
}

/** Our operands have the heads in their second dimension, and upstream's in their third. */
ggml_tensor swap_heads(ggml_tensor tensor) {
    std::swap(tensor.ne[1], tensor.ne[2]);
    std::swap(tensor.nb[1], tensor.nb[2]);
    return tensor;
}

/** With coopmat2, a shader reads the cache's own layout as fast as a copy, and sums it in the same order. */
bool reads_in_place(const vk_device& device, const ggml_tensor* cache, const Chunk& chunk) {
    return device->coopmat2 && cache->type == GGML_TYPE_F16 && chunk.extents.size() == 1 &&
           chunk.extents[0].cell + padded_cells(chunk) <= cache->ne[2] &&
           cache->nb[2] % device->properties.limits.minStorageBufferOffsetAlignment == 0;
}

ggml_tensor own_cells(Recorder& recorder, const ggml_tensor* cache, const GatheredChunk& gathered,
                      const vk_subbuffer& cells, Scratch& copy) {
    const Chunk& chunk = *gathered.chunk;
    const uint32_t padded = padded_cells(chunk), head_size = cache->ne[0], heads = cache->ne[1];
    if (reads_in_place(recorder.backend->device, cache, chunk)) return slice(cache, chunk.extents[0].cell, padded);

    const vk_subbuffer memory = recorder.reserve(copy, size_t(padded) * heads * head_size * sizeof(ggml_fp16_t));
    const struct {
        uint32_t list_start, cells, padded_cells, heads, head_stride, cell_stride;
    } parameters{gathered.list_start, chunk.cells, padded, heads, uint32_t(cache->nb[1]), uint32_t(cache->nb[2])};
    recorder.dispatch(shaders::gather_cells, {64, uint32_t(cache->type), head_size},
                      {recorder.buffer(cache), cells, memory}, parameters, {heads, std::min(padded / 16, 65535u), 1});
    return swap_heads(f16_tensor(copy, 0, head_size, padded, heads));
}

}  // namespace

void ChunkMasks::write(Recorder& recorder, const std::vector<GatheredChunk>& chunks, const vk_subbuffer& table) {
    tensors.clear();
    if (chunks.empty()) return;
    size_t bytes = 0;
    for (const GatheredChunk& gathered : chunks) bytes += mask_bytes(*gathered.chunk);
    const vk_subbuffer all = recorder.reserve(memory, bytes);

    size_t offset = 0;
    for (const GatheredChunk& gathered : chunks) {
        const Chunk& chunk = *gathered.chunk;
        constexpr uint32_t THREADS = 128;
        const struct {
            uint32_t windows, octets;
        } parameters{gathered.windows, padded_cells(chunk) / 8};
        recorder.dispatch(shaders::window_mask, {THREADS}, {table, part_of(all, offset, mask_bytes(chunk))}, parameters,
                          {CEIL_DIV(parameters.octets, THREADS), chunk.tokens, 1});
        tensors.push_back(f16_tensor(memory, offset, padded_cells(chunk), chunk.tokens, 1));
        offset += mask_bytes(chunk);
    }
}

bool GatheredAttention::supports(const vk_device& device, const ggml_tensor* node) {
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const vk::PhysicalDeviceLimits& limits = device->properties.limits;
    const size_t widest = std::max({k->ne[0] * k->ne[1], v->ne[0] * v->ne[1], q->ne[2]});
    const size_t largest = widest * GGML_PAD(k->ne[2], 256) * sizeof(ggml_fp16_t);
    return largest <= std::min<size_t>(limits.maxStorageBufferRange, device->max_buffer_size) &&
           (q->nb[2] | node->nb[2]) % limits.minStorageBufferOffsetAlignment == 0 &&
           (device->coopmat2 || device->subgroup_vote);
}

ChunkOperands GatheredAttention::gather(Recorder& recorder, const ggml_tensor* node, const GatheredChunk& gathered,
                                        const vk_subbuffer& cells) {
    const Chunk& chunk = *gathered.chunk;
    // The chunk before this one may still read the copies.
    recorder.barrier();
    const ChunkOperands operands{
        slice(node->src[0], chunk.first_token, chunk.tokens), own_cells(recorder, node->src[1], gathered, cells, keys),
        own_cells(recorder, node->src[2], gathered, cells, values), slice(node, chunk.first_token, chunk.tokens)};
    recorder.barrier();
    return operands;
}

BatchLayout copied_layout(const BatchLayout& whole, const Chunk& chunk) {
    const auto windows = whole.windows.begin() + chunk.first_token;
    return {{{0, chunk.tokens, {{0, chunk.cells}}, chunk.cells}}, {windows, windows + chunk.tokens}};
}

void attend_with_upstream(Recorder& recorder, const ChunkOperands& operands, const ggml_tensor& mask) {
    const ggml_tensor q = swap_heads(operands.q), k = swap_heads(operands.k), v = swap_heads(operands.v);
    const PagedAttention attention = as_paged_attention(&operands.result);
    ggml_tensor result = operands.result;
    result.op = GGML_OP_FLASH_ATTN_EXT;
    const float parameters[GGML_MAX_OP_PARAMS / sizeof(float)] = {attention.scale, 0, attention.softcap};
    std::memcpy(result.op_params, parameters, sizeof(parameters));
    ggml_prec_set_acc(&result, GGML_PREC_F32);
    ggml_vk_flash_attn(recorder.backend, recorder.commands, &q, &k, &v, &mask, result.src[3], &result);
}

}  // namespace engine
