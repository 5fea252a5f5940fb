#include "attention.h"

#include "shaders.h"

namespace engine {
namespace {

/** From this many tokens a chunk fills upstream's tiles, and copying its cells is a small part of the work. */
constexpr uint32_t PROMPT_TOKENS = 64;

/** Our shader needs no copy, but from this many tokens one costs less than dequantizing in every workgroup. */
constexpr uint32_t DEQUANTIZE_ONCE_TOKENS = 128;

constexpr float LOG2_E = 1.44269504f;

bool is_readable_cache(const vk_device& device, const ggml_tensor* cache) {
    const bool known = cache->type == GGML_TYPE_F16 || cache->type == GGML_TYPE_Q8_0 || cache->type == GGML_TYPE_Q4_0;
    const bool aligned = cache->type != GGML_TYPE_F16 || (cache->nb[1] | cache->nb[2]) % 16 == 0;
    return known && aligned && cache->ne[0] % 32 == 0 && is_bindable(device, cache);
}

/** The shortest chunk that attends over a copy of its cells. */
uint32_t gather_from(const ggml_tensor* node, bool prompts) {
    if (lists_of(node)) return UINT32_MAX;
    if (!prompts) return PROMPT_TOKENS;
    const bool quantized = ggml_is_quantized(node->src[1]->type) || ggml_is_quantized(node->src[2]->type);
    return quantized ? DEQUANTIZE_ONCE_TOKENS : UINT32_MAX;
}

}  // namespace

bool Attention::supports(const vk_device& device, const ggml_tensor* node) {
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2], *sinks = node->src[3];
    return q->type == GGML_TYPE_F32 && q->nb[0] == sizeof(float) && (q->nb[1] | q->nb[2]) % 16 == 0 &&
           is_bindable(device, q) && is_readable_cache(device, k) && is_readable_cache(device, v) &&
           k->ne[1] == v->ne[1] && q->ne[1] % k->ne[1] == 0 &&
           (!sinks || (sinks->type == GGML_TYPE_F32 && is_bindable(device, sinks))) &&
           attention_tiles(device, node, std::nullopt);
}

bool Attention::gathers_nothing(const ggml_tensor* node) { return node->src[0]->ne[2] < gather_from(node, false); }

void Attention::record(Recorder& recorder, const ggml_tensor* node, bool prompts) {
    const Batch& batch = batch_for(recorder, node, prompts);
    attend(recorder, batch, node);
    for (size_t i = 0; i < batch.plan.gathered.size(); ++i) {
        ChunkOperands own = gathered.gather(recorder, node, batch.plan.gathered[i], batch.cells);
        if (prompts) {
            PagedAttention attention = as_paged_attention(node);
            attention.layout = &batch.copied_layouts[i];
            set_parameters(&own.result, attention);
            std::tie(own.result.src[0], own.result.src[1], own.result.src[2]) = std::tuple(&own.q, &own.k, &own.v);
            record(recorder, &own.result, prompts);
        } else {
            attend_with_upstream(recorder, own, batch.masks.tensors[i]);
        }
    }
}

Attention::Batch& Attention::batch_for(Recorder& recorder, const ggml_tensor* node, bool prompts) {
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2];
    const PagedAttention attention = as_paged_attention(node);
    const PlanKey key{
        attention.layout,
        {q->ne[1], k->ne[0], k->ne[1], k->type, v->ne[0], v->type, attention.softcap != 0, values_are_in_keys(k, v)}};
    for (size_t i = 0; i < batches_used; ++i) {
        if (batches[i].key == key) return batches[i];
    }
    if (batches_used == batches.size()) batches.emplace_back();
    Batch& batch = batches[batches_used++];
    const vk_device& device = recorder.backend->device;
    batch.key = key;
    batch.tiles = *attention_tiles(device, node, variant_in(recorder.selection.attention_variants, k->ne[0]));
    const PlanOptions options{uint32_t(q->ne[1] / k->ne[1]),
                              {batch.tiles[NARROW].shape, batch.tiles[WIDE].shape, batch.tiles[PROMPT].shape},
                              GatheredAttention::supports(device, node) ? gather_from(node, prompts) : UINT32_MAX,
                              lists_of(node) != nullptr};
    batch.plan = plan_attention(*attention.layout, options);
    batch.copied_layouts.clear();
    for (const GatheredChunk& each : batch.plan.gathered)
        batch.copied_layouts.push_back(copied_layout(*attention.layout, *each.chunk));
    upload(recorder, batch, !prompts);
    return batch;
}

void Attention::upload(Recorder& recorder, Batch& batch, bool with_masks) {
    const AttentionPlan& plan = batch.plan;
    const size_t table_bytes = plan.table.size() * sizeof(plan.table[0]);
    const size_t list_offset = GGML_PAD(table_bytes, BUFFER_ALIGNMENT),
                 list_bytes = plan.list_length * sizeof(uint32_t);
    const vk_subbuffer memory = recorder.reserve(batch.memory, list_offset + list_bytes);
    batch.table = part_of(memory, 0, list_offset);
    batch.cells = part_of(memory, list_offset, memory.size - list_offset);

    // The graph before this one may still read the same memory.
    recorder.barrier();
    recorder.upload(batch.table, plan.table.data(), table_bytes);
    recorder.barrier();
    if (plan.extents == 0) return;
    constexpr uint32_t THREADS = 128;
    const struct {
        uint32_t extents, cells;
    } parameters{plan.extents, plan.list_length};
    recorder.dispatch(shaders::list_cells, {THREADS}, {batch.table, batch.cells}, parameters,
                      {std::min(CEIL_DIV(plan.list_length, THREADS), 4096u), 1, 1});
    if (with_masks) batch.masks.write(recorder, plan.gathered, batch.table);
    recorder.barrier();
}

void Attention::attend(Recorder& recorder, const Batch& batch, const ggml_tensor* node) {
    const AttentionPlan& plan = batch.plan;
    if (plan.merges[0].count + plan.merges[1].count == 0) return;
    ggml_backend_vk_context* backend = recorder.backend;
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2], *sinks = node->src[3];
    const uint32_t heads = q->ne[1], kv_heads = k->ne[1], value_size = v->ne[0];

    // Each slot has a row of sums for each head. After all those come two totals for each.
    const size_t rows = size_t(std::max(plan.slots, 1u)) * heads;
    const uint32_t totals_offset = rows * value_size / 2;
    const vk_subbuffer partials = recorder.reserve(backend->prealloc_split_k, backend->prealloc_size_split_k,
                                                   rows * (value_size + 2) * sizeof(float));
    if (backend->prealloc_split_k_need_sync) recorder.barrier();

    // The shader's scores are powers of two.
    const PagedAttention attention = as_paged_attention(node);
    const float scale = attention.scale * (attention.softcap == 0 ? LOG2_E : 1 / attention.softcap);
    const vk_subbuffer cells = lists_of(node) ? recorder.buffer(lists_of(node)) : batch.cells;
    for (const size_t tile : {PROMPT, WIDE, NARROW}) {
        if (plan.items[tile].count == 0) continue;
        const struct {
            uint32_t items, tokens, heads, heads_per_kv_head, query_strides[2], key_strides[2], value_strides[2];
            uint32_t totals_offset;
            float scale, softcap;
        } parameters{plan.items[tile].first,
                     plan.tokens,
                     heads,
                     heads / kv_heads,
                     {uint32_t(q->nb[1] / 16), uint32_t(q->nb[2] / 16)},
                     {uint32_t(k->nb[1]), uint32_t(k->nb[2])},
                     {uint32_t(v->nb[1]), uint32_t(v->nb[2])},
                     totals_offset,
                     scale,
                     attention.softcap * LOG2_E};
        recorder.dispatch(*batch.tiles[tile].shader, batch.tiles[tile].constants,
                          {recorder.buffer(q), recorder.buffer(k), recorder.buffer(v), batch.table, cells, partials},
                          parameters, {kv_heads, plan.items[tile].count / 2, 1});
    }
    recorder.barrier();

    for (const size_t many : {1, 0}) {
        if (plan.merges[many].count == 0) continue;
        const struct {
            uint32_t merges, quads, totals_offset;
        } parameters{plan.merges[many].first, value_size / 4, totals_offset};
        const uint32_t threads =
            many ? std::min(256u, backend->device->properties.limits.maxComputeWorkGroupInvocations) : 32;
        recorder.dispatch(shaders::attention_merge, {threads, sinks != nullptr, uint32_t(attention.rotation)},
                          {batch.table, partials, sinks ? recorder.buffer(sinks) : batch.table, recorder.buffer(node)},
                          parameters, {heads, plan.merges[many].count, CEIL_DIV(value_size, 128)});
    }
    backend->prealloc_split_k_need_sync = true;
}

}  // namespace engine
