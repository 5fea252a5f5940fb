#include "operations.h"

#include <bitset>

#include "delta-layer.h"
#include "feed-forward.h"
#include "matrix-loop.h"
#include "sparse-attention.h"
#include "stream-steps.h"
#include "zaya-steps.h"

namespace engine {
namespace {

// A Hadamard rotation in the form that graphs have it, both for an H32 file and around a quantized cache.
ggml_tensor* rotated(Operands& operands, ggml_tensor* values, int64_t block = 32) {
    ggml_tensor* matrix = operands.computed(GGML_TYPE_F16, {block, block, 1}, [=](int64_t column, int64_t row) {
        return (std::bitset<16>(column & row).count() % 2 ? -1 : 1) / std::sqrt(float(block));
    });
    const int64_t blocks = ggml_nelements(values) / block, columns = blocks <= 512 ? 1 : blocks;
    ggml_context* context = operands.context();
    ggml_tensor* result =
        ggml_mul_mat(context, matrix, ggml_reshape_3d(context, values, block, columns, blocks / columns));
    ggml_mul_mat_set_hint(result, GGML_HINT_SRC0_IS_HADAMARD);
    ggml_prec_set_acc(result, GGML_PREC_F32);
    return result;
}

ggml_tensor* rotation(Operands& operands, const Json& operation) {
    ggml_context* context = operands.context();
    const Operands::Shape shape{operation.at("width"), operation.at("tokens"), 1};
    ggml_tensor* values = operands.random(GGML_TYPE_F32, shape, 3);
    if (operation.at("before") == "norm") {
        ggml_tensor* weights = operands.random(GGML_TYPE_F32, {shape[0], 1, 1}, 2);
        values = ggml_mul(context, ggml_rms_norm(context, values, 1e-5f), weights);
    } else if (operation.at("before") == "swiglu") {
        values = ggml_swiglu_split(context, values, operands.random(GGML_TYPE_F32, shape, 1));
    }
    return rotated(operands, values);
}

// The result is the whole cache, of which every other cell is written, from the last down.
ggml_tensor* rotated_store(Operands& operands, const Json& operation) {
    const int64_t width = operation.at("width"), tokens = operation.at("tokens");
    ggml_context* context = operands.context();
    ggml_tensor* rows = rotated(operands, operands.input({width, tokens, 1}, 3), operation.at("block"));
    std::vector<int64_t> cells;
    for (int64_t token = 0; token < tokens; ++token) cells.push_back(2 * (tokens - token) - 1);
    ggml_tensor* cache = operands.random(type_named(operation.at("type")), {width, 2 * tokens, 1}, 1);
    cache = ggml_set_rows(context, cache, ggml_reshape_2d(context, rows, width, tokens), operands.cells(cells));
    return ggml_cast(context, cache, GGML_TYPE_F32);
}

ggml_tensor* dense_product(Operands& operands, const Json& operation) {
    const int64_t width = operation.at("width"), rows = operation.at("rows"), tokens = operation.at("tokens");
    ggml_context* context = operands.context();
    ggml_tensor *input = operands.input({width, tokens, 1}, 1), *all = nullptr;
    if (operation.value("sigmoidGate", false)) {
        // As in Qwen3.5's attention, each head's gate follows its query.
        ggml_tensor* both = operands.input({64, width / 32, tokens}, 3);
        ggml_tensor* gate =
            ggml_view_3d(context, both, 32, width / 32, tokens, both->nb[1], both->nb[2], both->nb[1] / 2);
        input = ggml_mul(context, input, ggml_sigmoid(context, ggml_cont_2d(context, gate, width, tokens)));
    }
    std::vector<std::string> types = operation.value("besideTypes", std::vector<std::string>());
    types.insert(types.begin(), operation.at("type"));
    for (size_t i = 0; i < types.size(); ++i) {
        const int64_t own = rows + 8 * i;
        ggml_tensor* result =
            ggml_mul_mat(context, operands.random(type_named(types[i]), {width, own, 1}, 0.1f), input);
        if (operation.contains("add")) {
            const bool bias = operation.at("add") == "bias";
            result =
                ggml_add(context, result,
                         bias ? operands.random(GGML_TYPE_F32, {own, 1, 1}, 1) : operands.input({own, tokens, 1}, 1));
        }
        all = all ? ggml_concat(context, all, result, 0) : result;
    }
    return all;
}

ggml_tensor* expert_product(Operands& operands, const Json& operation) {
    const int64_t width = operation.at("width"), tokens = operation.at("tokens");
    const int64_t experts = operation.at("experts"), choices = operation.at("choices");
    const bool down = operation.value("down", false);
    ggml_tensor* weights =
        operands.random(type_named(operation.at("type")), {width, operation.at("rows"), experts}, 0.1f);
    ggml_tensor* inputs = operands.random(GGML_TYPE_F32, {width, down ? choices : 1, tokens}, 1);
    ggml_tensor* ids = operands.expert_ids(experts, choices, tokens, operation.value("skips", false));
    ggml_tensor* result = ggml_mul_mat_id(operands.context(), weights, inputs, ids);
    return down ? ggml_mul(operands.context(), result, operands.random(GGML_TYPE_F32, {1, choices, tokens}, 1))
                : result;
}

// As latent attention has it: the input is a part of each head's query, and the result joins the other part.
ggml_tensor* head_product(Operands& operands, const Json& operation) {
    const int64_t width = operation.at("width"), heads = operation.at("heads"), tokens = operation.at("tokens");
    ggml_context* context = operands.context();
    ggml_tensor* weights =
        operands.random(type_named(operation.at("type")), {width, operation.at("rows"), heads}, 0.1f);
    ggml_tensor* queries = operands.input({width + 64, heads, tokens}, 1);
    const auto part = [&](int64_t size, size_t first) {
        return ggml_view_3d(context, queries, size, heads, tokens, queries->nb[1], queries->nb[2],
                            first * sizeof(float));
    };
    const auto swapped = [&](ggml_tensor* tensor) { return ggml_permute(context, tensor, 0, 2, 1, 3); };
    return ggml_concat(context, swapped(ggml_mul_mat(context, weights, swapped(part(width, 0)))), part(64, width), 0);
}

BatchLayout layout_of(const Json& chunks) {
    BatchLayout layout;
    for (const Json& described : chunks) {
        Chunk chunk{uint32_t(layout.windows.size()), uint32_t(described.at("windows").size()), {}, 0};
        for (const Json& window : described.at("windows")) layout.windows.push_back({window.at(0), window.at(1)});
        for (const Json& extent : described.at("extents")) {
            chunk.extents.push_back({extent.at(0), extent.at(1)});
            chunk.cells += chunk.extents.back().count;
        }
        layout.chunks.push_back(chunk);
    }
    return layout;
}

std::vector<bool> visible_cells(const BatchLayout& layout, int64_t pool_cells) {
    std::vector<bool> visible(pool_cells * layout.windows.size());
    for (const Chunk& chunk : layout.chunks) {
        std::vector<uint32_t> cells;
        for (const Extent& extent : chunk.extents) {
            for (uint32_t i = 0; i < extent.count; ++i) cells.push_back(extent.cell + i);
        }
        for (uint32_t token = chunk.first_token; token < chunk.first_token + chunk.tokens; ++token) {
            const Window window = layout.windows[token];
            for (uint32_t i = window.begin; i < window.end; ++i) visible[token * pool_cells + cells.at(i)] = true;
        }
    }
    return visible;
}

ggml_tensor* attention(Operands& operands, const Json& operation, bool paged) {
    const BatchLayout& layout = operands.layout = layout_of(operation.at("chunks"));
    const int64_t cells = operation.at("poolCells");
    const AttentionOperands heads = attention_operands(operands, operation, layout.windows.size(), cells);
    const float softcap = operation.value("softcap", 0.0f);
    ggml_tensor* result = paged ? paged_attention(operands.context(), heads.q, heads.k, heads.v, heads.sinks,
                                                  {&layout, heads.scale, softcap})
                                : masked_attention(operands, heads, visible_cells(layout, cells), softcap);
    const int64_t block = operation.value("rotationBlock", 0);
    return block ? rotated(operands, result, block) : result;
}

}  // namespace

AttentionOperands attention_operands(Operands& operands, const Json& operation, int64_t tokens, int64_t cells) {
    const int64_t heads = operation.at("heads"), kv_heads = operation.at("kvHeads");
    const int64_t key_size = operation.at("keySize"), value_size = operation.at("valueSize");
    // Large queries make a few cells stand out, so that reading a wrong one shows.
    ggml_tensor* q = operands.random(GGML_TYPE_F32, {key_size, heads, tokens}, 10);
    ggml_tensor* k = operands.random(type_named(operation.at("keyType")), {key_size, kv_heads, cells}, 1);
    ggml_tensor* v = operation.value("latent", false)
                         ? ggml_view_3d(operands.context(), k, value_size, kv_heads, cells, k->nb[1], k->nb[2], 0)
                         : operands.random(type_named(operation.at("valueType")), {value_size, kv_heads, cells}, 1);
    ggml_tensor* sinks = operation.value("sinks", false) ? operands.random(GGML_TYPE_F32, {heads, 1, 1}, 8) : nullptr;
    return {q, k, v, sinks, 1 / std::sqrt(float(key_size))};
}

ggml_tensor* masked_attention(Operands& operands, const AttentionOperands& heads, const std::vector<bool>& visible,
                              float softcap) {
    ggml_context* context = operands.context();
    const int64_t cells = heads.k->ne[2];
    ggml_tensor* mask = operands.computed(GGML_TYPE_F16, {cells, heads.q->ne[2], 1}, [&](int64_t cell, int64_t token) {
        return visible[token * cells + cell] ? 0 : -INFINITY;
    });
    const auto by_head = [&](ggml_tensor* tensor) { return ggml_permute(context, tensor, 0, 2, 1, 3); };
    ggml_tensor* result = ggml_flash_attn_ext(context, by_head(heads.q), by_head(heads.k), by_head(heads.v), mask,
                                              heads.scale, 0, softcap);
    ggml_flash_attn_ext_add_sinks(result, heads.sinks);
    ggml_prec_set_acc(result, GGML_PREC_F32);
    return result;
}

ggml_type type_named(const std::string& name) {
    for (int type = 0; type < GGML_TYPE_COUNT; ++type) {
        const char* its = ggml_type_name(ggml_type(type));
        if (its && name == its) return ggml_type(type);
    }
    throw std::runtime_error("there is no tensor type " + name);
}

ggml_tensor* build_operation(Operands& operands, const Json& operation, const Selection& selection) {
    const std::string kind = operation.at("kind");
    if (kind == "attention") return attention(operands, operation, selection.attention);
    if (kind == "dense") return dense_product(operands, operation);
    if (kind == "experts") return expert_product(operands, operation);
    if (kind == "heads") return head_product(operands, operation);
    if (kind == "feedForward") return feed_forward(operands, operation);
    if (kind == "deltaNet") return delta_layer(operands, operation, selection.delta_net);
    if (kind == "sparseAttention") return sparse_attention(operands, operation, selection.sparse_attention);
    if (kind == "streams") return stream_steps(operands, operation, selection.streams);
    if (kind == "matrixLoop") {
        return custom_operation(operands.context(), MatrixLoop{operation.at("products")},
                                {256, operation.at("subgroups"), 1}, {});
    }
    if (kind == "rotation") return rotation(operands, operation);
    if (kind == "rotatedStore") return rotated_store(operands, operation);
    if (kind == "zaya") return zaya_step(operands, operation, selection.zaya);
    throw std::runtime_error("there is no operation " + kind);
}

}  // namespace engine
