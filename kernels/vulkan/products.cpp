#include "products.h"

#include "product-tiles.h"
#include "shaders.h"

namespace engine {
namespace {

enum Epilogue : uint32_t { NONE, ADD, MULTIPLY };

bool is_readable(const ggml_tensor* weights) {
    switch (weights->type) {
        case GGML_TYPE_Q4_0:
        case GGML_TYPE_Q8_0:
        case GGML_TYPE_Q2_K:
        case GGML_TYPE_Q3_K:
        case GGML_TYPE_Q4_K:
        case GGML_TYPE_Q5_K:
        case GGML_TYPE_Q6_K:
            return ggml_is_contiguous(weights) && weights->ne[3] == 1;
        default:
            return false;
    }
}

/** Some models mark inputs that would overflow an f16. */
bool allows_f16_inputs(const ggml_tensor* node) {
    const ggml_prec precision = ggml_prec_get_src(node, 1);
    return precision != GGML_PREC_F32 && precision != GGML_PREC_BF16;
}

const ggml_tensor* ids_of(const ggml_tensor* node) { return node->op == GGML_OP_MUL_MAT_ID ? node->src[2] : nullptr; }

const ggml_tensor* other_operand(const ggml_tensor* next, const ggml_tensor* product) {
    return next->src[next->src[0] == product ? 1 : 0];
}

}  // namespace

bool Products::takes(const vk_device& device, const Selection& selection, const ggml_tensor* node) {
    if (node->op != GGML_OP_MUL_MAT && node->op != GGML_OP_MUL_MAT_ID) return false;
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1], *ids = ids_of(node);
    // With dense weights, hybrid models keep a dimension for the sequences.
    const int64_t tokens = ids ? inputs->ne[2] : inputs->ne[1] * inputs->ne[2];
    if (!has_count(ids ? selection.expert_products : selection.dense_products, tokens)) return false;
    return is_readable(weights) && (ids || weights->ne[2] == 1) && inputs->type == GGML_TYPE_F32 &&
           inputs->ne[3] == 1 && inputs->nb[0] == sizeof(float) && (inputs->nb[1] | inputs->nb[2]) % 16 == 0 &&
           (!ids || (ids->nb[0] == sizeof(int32_t) && (inputs->ne[1] == 1 || inputs->ne[1] == ids->ne[0]))) &&
           ggml_is_contiguous(node) && is_bindable(device, weights) && is_bindable(device, inputs) &&
           is_bindable(device, node) && allows_f16_inputs(node) && product_tile(device, node);
}

bool Products::takes_next(const vk_device& device, const ggml_cgraph* graph, int index) {
    const ggml_tensor* node = graph->nodes[index];
    if (!ggml_can_fuse(graph, index, {node->op, ids_of(node) ? GGML_OP_MUL : GGML_OP_ADD})) return false;
    const ggml_tensor* next = graph->nodes[index + 1];
    const ggml_tensor* operand = other_operand(next, node);
    const bool by_row = operand->ne[0] == node->ne[0], by_column = ggml_nrows(operand) == ggml_nrows(node);
    return operand->type == GGML_TYPE_F32 && (by_row || operand->ne[0] == 1) &&
           (by_column || ggml_nrows(operand) == 1) && ggml_is_contiguous(operand) && is_bindable(device, operand) &&
           next->type == GGML_TYPE_F32 && ggml_is_contiguous(next) && is_bindable(device, next);
}

Products::Inputs Products::convert_inputs(Recorder& recorder, const ggml_tensor* node, const Constants& constants) {
    ggml_backend_vk_context* backend = recorder.backend;
    const ggml_tensor *source = node->src[1], *ids = ids_of(node);
    const uint32_t columns = ggml_nrows(node), octets = source->ne[0] / 8;
    const size_t routes_bytes = GGML_PAD(16 * columns, BUFFER_ALIGNMENT);
    // The last matrix reads past the last column.
    const size_t columns_bytes = 16 * size_t(octets) * columns + 32 * MAX_PRODUCT_TOKENS;
    const vk_subbuffer memory =
        recorder.reserve(backend->prealloc_y, backend->prealloc_size_y, routes_bytes + columns_bytes);
    const Inputs inputs{part_of(memory, routes_bytes, columns_bytes), part_of(memory, 0, routes_bytes)};
    // Queries, keys and values have one input, and so have the gate and the up projection.
    if (backend->prealloc_y_last_pipeline_used == &converter && backend->prealloc_y_last_tensor_used == source &&
        converted_ids == ids && converted_with == constants) {
        return inputs;
    }

    if (backend->prealloc_y_need_sync) recorder.barrier();
    const struct {
        uint32_t octets, columns, choices, choice_stride, token_stride, ids_offset, ids_stride;
    } parameters{octets,
                 columns,
                 uint32_t(node->ne[1]),
                 source->ne[1] == 1 ? 0 : uint32_t(source->nb[1] / 16),
                 uint32_t(source->nb[2] / 16),
                 ids ? get_misalign_bytes(backend, ids) / 4 : 0,
                 ids ? uint32_t(ids->nb[1] / 4) : 0};
    recorder.dispatch(shaders::product_inputs, constants,
                      {recorder.buffer(source), recorder.buffer(ids ? ids : source), inputs.columns, inputs.routes},
                      parameters, {CEIL_DIV(octets, constants[0]), columns, 1});
    recorder.barrier();
    backend->prealloc_y_last_pipeline_used = &converter;
    backend->prealloc_y_last_tensor_used = source;
    converted_ids = ids;
    converted_with = constants;
    return inputs;
}

void Products::record(Recorder& recorder, const ggml_tensor* node, const ggml_tensor* next) {
    const ProductTile tile = *product_tile(recorder.backend->device, node);
    const Inputs inputs = convert_inputs(recorder, node, tile.input_constants);
    const ggml_tensor* weights = node->src[0];
    const ggml_tensor* operand = next ? other_operand(next, node) : nullptr;
    const struct {
        uint32_t rows, row_units, row_bytes, expert_bytes, columns, row_threads;
        uint32_t epilogue, operand_row_stride, operand_column_stride;
    } parameters{uint32_t(node->ne[0]),
                 uint32_t(weights->ne[0] / 32),
                 uint32_t(weights->nb[1]),
                 uint32_t(weights->nb[2]),
                 uint32_t(ggml_nrows(node)),
                 tile.row_threads,
                 !next                     ? NONE
                 : next->op == GGML_OP_ADD ? ADD
                                           : MULTIPLY,
                 operand && operand->ne[0] > 1,
                 operand && ggml_nrows(operand) > 1 ? uint32_t(operand->ne[0]) : 0};
    recorder.dispatch(*tile.shader, tile.constants,
                      {recorder.buffer(weights), inputs.columns, inputs.routes,
                       operand ? recorder.buffer(operand) : inputs.routes, recorder.buffer(next ? next : node)},
                      parameters, tile.workgroups);
    recorder.backend->prealloc_y_need_sync = true;
}

}  // namespace engine
