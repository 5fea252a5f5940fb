#include "attend.h"

#include "kernel-choice.h"
#include "paged-input.h"

namespace engine {
namespace {

/** llama.cpp's views end at the highest cell in use, which would tie a graph to that number. */
ggml_tensor* whole_pool(ggml_context* context, ggml_tensor* view) {
    ggml_tensor* pool = view->view_src;
    return ggml_view_3d(context, pool, view->ne[0], view->ne[1], pool->ne[1], view->nb[1], view->nb[2], 0);
}

/** Multi-head latent attention keeps values compressed, and expands each head's result. */
ggml_tensor* expand_values(ggml_context* context, ggml_tensor* v_mla, ggml_tensor* result) {
    ggml_tensor* by_head = ggml_mul_mat(context, v_mla, ggml_permute(context, result, 0, 2, 1, 3));
    return ggml_cont(context, ggml_permute(context, by_head, 0, 2, 1, 3));
}

ggml_tensor* attend_with_kernel(const llm_graph_context& graph, PagedInput& input, const AttentionLayer& layer) {
    if (graph.hparams.use_alibi) return nullptr;
    const float softcap = graph.hparams.attn_soft_cap ? graph.hparams.f_attn_logit_softcapping : 0.0f;
    ggml_tensor* result =
        paged_attention(graph.ctx0, layer.q, layer.k, layer.v, layer.sinks, {&input.layout(), layer.scale, softcap});
    if (!give_to_kernel(graph.sched, result, layer.k->view_src)) return nullptr;
    if (layer.v_mla) result = expand_values(graph.ctx0, layer.v_mla, result);
    return ggml_reshape_2d(graph.ctx0, result, result->ne[0] * result->ne[1], result->ne[2]);
}

ggml_tensor* attend_by_rows(const llm_graph_context& graph, const std::vector<RowGroup>& groups,
                            const AttentionLayer& layer) {
    ggml_tensor* all = nullptr;
    for (const RowGroup& group : groups) {
        ggml_tensor* q = ggml_view_3d(graph.ctx0, layer.q, layer.q->ne[0], layer.q->ne[1], group.shape.tokens,
                                      layer.q->nb[1], layer.q->nb[2], group.shape.first_token * layer.q->nb[2]);
        ggml_tensor* result = graph.build_attn_mha(q, layer.k, layer.v, nullptr, group.mask, group.rows, layer.sinks,
                                                   layer.v_mla, 0, layer.scale, layer.index);
        all = all ? ggml_concat(graph.ctx0, all, result, 1) : result;
    }
    return all;
}

}  // namespace

ggml_tensor* attend(const llm_graph_context& graph, const llama_kv_cache_context& cache, const llm_attn_mask& mask,
                    const AttentionLayer& layer) {
    // Some models change the mask, or attend with a part of the batch.
    const bool plain = mask.raw->op == GGML_OP_NONE && layer.q->ne[2] == graph.ubatch.n_tokens && !layer.bias;
    if (!plain || !graph.cparams.flash_attn || !PagedInput::is_one_pool(cache, layer.k, layer.v)) return nullptr;

    if (!mask.paged) {
        auto input = std::make_unique<PagedInput>(cache, mask, graph.cparams.causal_attn);
        mask.paged = static_cast<PagedInput*>(graph.res->add_input(std::move(input)));
    }
    AttentionLayer paged = layer;
    paged.k = whole_pool(graph.ctx0, layer.k);
    paged.v = whole_pool(graph.ctx0, layer.v);
    if (ggml_tensor* result = attend_with_kernel(graph, *mask.paged, paged)) return result;
    if (!graph.cparams.fused_kv_rows) return nullptr;
    return attend_by_rows(graph, mask.paged->row_groups(graph.ctx0, graph.ubatch), paged);
}

}  // namespace engine
