#include "patterns.h"

#include "paged-attention.h"

namespace engine {
namespace {

using Found = std::optional<ProductPattern>;

bool is_plain(const ggml_tensor* tensor) { return tensor->type == GGML_TYPE_F32 && ggml_is_contiguous(tensor); }

/** Whether a tensor is one of the model's weights, with a value for each of so many rows. */
bool is_weight_row(const ggml_tensor* tensor, int64_t size) {
    return tensor->op == GGML_OP_NONE && !(tensor->flags & GGML_TENSOR_FLAG_INPUT) && is_plain(tensor) &&
           tensor->ne[0] == size && ggml_nrows(tensor) == 1;
}

/** Whether a tensor has one value for each column of `result`. */
bool is_by_column(const ggml_tensor* tensor, const ggml_tensor* result) {
    return is_plain(tensor) && tensor->ne[0] == 1 && ggml_nrows(tensor) == ggml_nrows(result);
}

/** Goes back through the reshapes that keep a tensor's columns. */
ggml_tensor* before_reshapes(ggml_tensor* tensor) {
    while (tensor->op == GGML_OP_RESHAPE && tensor->src[0]->ne[0] == tensor->ne[0]) tensor = tensor->src[0];
    return tensor;
}

float float_parameter(const ggml_tensor* node, int index) {
    float value;
    std::memcpy(&value, &node->op_params[index], sizeof(value));
    return value;
}

bool is_unary(const ggml_tensor* node, ggml_unary_op op) {
    return node->op == GGML_OP_UNARY && ggml_get_unary_op(node) == op;
}

std::optional<Gating> gating_of(const ggml_tensor* node) {
    if (node->op != GGML_OP_GLU || !node->src[1]) return {};
    switch (ggml_get_glu_op(node)) {
        case GGML_GLU_OP_SWIGLU:
            return Gating{Activation::SWIGLU, 0, 0};
        case GGML_GLU_OP_GEGLU:
            return Gating{Activation::GEGLU, 0, 0};
        case GGML_GLU_OP_SWIGLU_OAI:
            return Gating{Activation::SWIGLU_OAI, float_parameter(node, 2), float_parameter(node, 3)};
        case GGML_GLU_OP_SWIGLU_CLAMP:
            return Gating{Activation::SWIGLU_CLAMP, 0, float_parameter(node, 3)};
        default:
            return {};
    }
}

/** Each function finds the product that ends at a node, with the operations that its name says and any before them. */
class Matcher {
  public:
    explicit Matcher(const Graph& graph) : graph(graph) {}

    Found with_addends(ggml_tensor* last) const {
        if (Found biased = with_router_weights(last)) return biased;
        if (last->op != GGML_OP_ADD) return {};
        std::vector<ggml_tensor*> terms;
        list_terms(last, terms);
        Found found = take_sum_of_experts(terms);
        if (!found) found = take_product(terms);
        if (!found || terms.size() > found->operands.addends.size()) return {};
        if (terms.size() == 2 && sigmoid_gate_of(terms[1])) std::swap(terms[0], terms[1]);
        if (!terms.empty() && (found->operands.addend_gate = sigmoid_gate_of(terms[0]))) terms[0] = terms[0]->src[0];
        std::copy(terms.begin(), terms.end(), found->operands.addends.begin());
        const auto fits = [&](const ggml_tensor* term) { return is_plain(term) && ggml_are_same_shape(term, last); };
        const Columns& result = found->product.result;
        const bool is_whole = result.width == last->ne[0] && result.count == ggml_nrows(last);
        return is_whole && std::all_of(terms.begin(), terms.end(), fits) ? found : Found{};
    }

    Found with_gating(ggml_tensor* last) const {
        const auto gating = gating_of(last);
        if (!gating || last->ne[0] % 32 != 0) return {};
        ggml_tensor *gate = last->src[0], *up = last->src[1];
        Found found = are_halves(gate, up) ? with_bias(gate->src[0]) : side_by_side(gate, up);
        if (!found || found->operands.expert_scales) return {};
        found->product.gating = *gating;
        found->product.result.width = last->ne[0];
        return found;
    }

    /** Latent attention puts the heads last, multiplies each by a matrix of its own, and puts them back. */
    Found by_head(ggml_tensor* last) const {
        const bool copied = last->op == GGML_OP_CONT && graph.is_inner(last->src[0], GGML_OP_PERMUTE);
        const ggml_tensor* result = copied ? last->src[0] : last;
        if (!swaps_heads(result) || !graph.is_inner(result->src[0], GGML_OP_MUL_MAT)) return {};
        ggml_tensor* node = result->src[0];
        if (!swaps_heads(node->src[1]) || node->src[0]->ne[2] != node->ne[2] || node->ne[3] != 1) return {};
        if (!copied && graph.has_views(last)) return {};
        Found found = product_of(node, node->src[1]->src[0], node->ne[1], node->ne[2]);
        if (found) found->product.by_head = true;
        return found;
    }

  private:
    const Graph& graph;

    static bool swaps_heads(const ggml_tensor* tensor) {
        const int32_t axes[] = {0, 2, 1, 3};
        return tensor->op == GGML_OP_PERMUTE && std::equal(axes, axes + 4, tensor->op_params);
    }

    /** Nothing if our products cannot read the node's weights or its input, or if it is too large. */
    static Found product_of(ggml_tensor* node, ggml_tensor* input, int64_t tokens, int64_t choices) {
        ggml_tensor* weights = node->src[0];
        if (tokens < 1 || tokens > UINT16_MAX || ggml_nrows(node) > Columns::MAX_COUNT) return {};
        const bool whole_units = unit_order(weights->type) && weights->ne[0] % 32 == 0;
        if (weights->op != GGML_OP_NONE || !whole_units || weights->ne[3] != 1) return {};
        // Some models mark inputs that lose too much as f16.
        const ggml_prec wanted = ggml_prec_get_src(node, 1), sums = ggml_prec_get_acc(node);
        if (input->type != GGML_TYPE_F32 || wanted == GGML_PREC_F32 || wanted == GGML_PREC_BF16) return {};

        ProductPattern found{{}, {}, before_reshapes(input), {node}};
        found.product.result = Columns::of(node->ne[0], ggml_nrows(node));
        found.product.tokens = tokens;
        found.product.choices = choices;
        found.product.precise = sums == GGML_PREC_F32 || sums == GGML_PREC_BF16;
        found.operands.weights[0] = weights;
        return found;
    }

    Found inner(ggml_tensor* tensor, Found (Matcher::*match)(ggml_tensor*) const) const {
        return graph.is_inner(tensor, tensor->op) ? (this->*match)(tensor) : Found{};
    }

    Found bare(ggml_tensor* node) const {
        ggml_tensor *weights = node->src[0], *input = node->src[1], *ids = node->src[2];
        if (node->op == GGML_OP_MUL_MAT) {
            if (weights->ne[2] != 1 || is_hadamard_product(node)) return {};
            // llama.cpp's recurrent layers keep a dimension for the sequences.
            return product_of(node, input, ggml_nrows(input), 0);
        }
        if (node->op != GGML_OP_MUL_MAT_ID || (input->ne[1] != 1 && input->ne[1] != ids->ne[0])) return {};
        Found found = product_of(node, input, input->ne[2], ids->ne[0]);
        if (!found) return {};
        found->product.shared_input = input->ne[1] != ids->ne[0];
        found->operands.routes = ids;
        return found;
    }

    /** llama.cpp repeats the experts' scales for each token, and then picks those of the chosen experts. */
    Found with_expert_scales(ggml_tensor* node) const {
        if (node->op != GGML_OP_MUL || node->src[1]->op != GGML_OP_GET_ROWS) return bare(node);
        const ggml_tensor *picked = node->src[1], *repeated = picked->src[0];
        Found found = inner(node->src[0], &Matcher::bare);
        if (!found || picked->src[1] != found->operands.routes || repeated->op != GGML_OP_REPEAT) return {};
        ggml_tensor* scales = repeated->src[0]->src[0];
        const bool reshaped = repeated->src[0]->op == GGML_OP_RESHAPE && repeated->ne[0] == 1;
        if (!reshaped || !is_weight_row(scales, found->operands.weights[0]->ne[2])) return {};
        found->operands.expert_scales = scales;
        return found;
    }

    Found with_bias(ggml_tensor* node) const {
        if (node->op != GGML_OP_ADD && node->op != GGML_OP_ADD_ID) return with_expert_scales(node);
        Found found = inner(node->src[0], &Matcher::with_expert_scales);
        if (!found) return {};
        ggml_tensor *bias = node->src[1], *ids = found->operands.routes;
        const bool by_expert = ids && node->src[2] == ids && bias->op == GGML_OP_NONE && is_plain(bias);
        if (node->op == GGML_OP_ADD_ID ? !by_expert : ids || !is_weight_row(bias, node->ne[0])) return {};
        found->operands.biases[0] = bias;
        return found;
    }

    Found with_router_weights(ggml_tensor* node) const {
        if (Found found = with_bias(node)) return found;
        if (node->op != GGML_OP_MUL || !is_by_column(node->src[1], node)) return {};
        Found found = inner(node->src[0], &Matcher::with_bias);
        if (!found || !found->product.choices) return {};
        found->operands.router_weights = node->src[1];
        return found;
    }

    void list_terms(ggml_tensor* sum, std::vector<ggml_tensor*>& terms) const {
        for (ggml_tensor* term : {sum->src[0], sum->src[1]}) {
            if (graph.is_inner(term, GGML_OP_ADD) && !with_bias(term)) {
                list_terms(term, terms);
            } else {
                terms.push_back(term);
            }
        }
    }

    /** Removes the first term that is a product. */
    Found take_product(std::vector<ggml_tensor*>& terms) const {
        for (auto term = terms.begin(); term != terms.end(); ++term) {
            Found found = inner(*term, &Matcher::with_router_weights);
            if (!found) continue;
            terms.erase(term);
            return found;
        }
        return {};
    }

    /** Removes the terms that are the results of each token's first expert, its second and so on, if each of those is
     * there once. */
    Found take_sum_of_experts(std::vector<ggml_tensor*>& terms) const {
        const auto is_view = [&](const ggml_tensor* term) { return graph.is_inner(term, GGML_OP_VIEW); };
        const auto first = std::find_if(terms.begin(), terms.end(), is_view);
        if (first == terms.end()) return {};
        ggml_tensor* all = (*first)->src[0];
        const int64_t choices = all->ne[1];
        if (terms.end() - first < choices || !graph.is_inner(all, all->op, choices)) return {};
        for (int64_t choice = 0; choice < choices; ++choice) {
            const ggml_tensor* term = first[choice];
            const bool is_row = term->ne[0] == all->ne[0] && ggml_nrows(term) == all->ne[2] &&
                                (all->ne[2] == 1 || term->nb[1] == all->nb[2]);
            if (!is_view(term) || term->src[0] != all || !is_row || term->view_offs != choice * all->nb[1]) return {};
        }
        Found found = with_router_weights(all);
        if (!found || found->product.choices != choices) return {};
        found->product.summed = true;
        found->product.result.count = found->product.tokens;
        terms.erase(first, first + choices);
        return found;
    }

    /** The gate of a term such as a shared expert's result, which is multiplied by one sigmoid for each column. */
    ggml_tensor* sigmoid_gate_of(const ggml_tensor* term) const {
        if (!graph.is_inner(term, GGML_OP_MUL) || !graph.is_inner(term->src[1], GGML_OP_UNARY)) return nullptr;
        ggml_tensor* gate = term->src[1]->src[0];
        return ggml_get_unary_op(term->src[1]) == GGML_UNARY_OP_SIGMOID && is_by_column(gate, term) ? gate : nullptr;
    }

    /** Whether one product's rows are first the gate's and then the others. */
    bool are_halves(const ggml_tensor* gate, const ggml_tensor* up) const {
        if (!graph.is_inner(gate, GGML_OP_VIEW) || !graph.is_inner(up, GGML_OP_VIEW)) return false;
        const ggml_tensor* both = gate->src[0];
        const auto is_half = [&](const ggml_tensor* half, size_t offset) {
            return half->src[0] == both && half->view_offs == offset && 2 * half->ne[0] == both->ne[0] &&
                   ggml_nrows(half) == ggml_nrows(both) && half->nb[1] == both->nb[1] && half->nb[2] == both->nb[2];
        };
        return graph.is_inner(both, both->op, 2) && is_half(gate, 0) && is_half(up, both->nb[1] / 2);
    }

    Found side_by_side(ggml_tensor* gate, ggml_tensor* up) const {
        Found first = inner(gate, &Matcher::with_bias), second = inner(up, &Matcher::with_bias);
        if (!first || !second || second->operands.expert_scales) return {};
        const ProductOperands& other = second->operands;
        const bool alike = first->input == second->input && first->operands.routes == other.routes &&
                           first->operands.weights[0]->type == other.weights[0]->type &&
                           first->product.precise == second->product.precise;
        if (!alike) return {};
        first->operands.weights[1] = other.weights[0];
        first->operands.biases[1] = other.biases[0];
        first->replaced.push_back(second->replaced[0]);
        return first;
    }
};

}  // namespace

std::optional<ProductPattern> product_ending_at(const Graph& graph, ggml_tensor* last) {
    if (!(last->flags & GGML_TENSOR_FLAG_COMPUTE)) return {};
    if (last->op == GGML_OP_PERMUTE || last->op == GGML_OP_CONT) return Matcher(graph).by_head(last);
    if (last->view_src || !is_plain(last)) return {};
    return last->op == GGML_OP_GLU ? Matcher(graph).with_gating(last) : Matcher(graph).with_addends(last);
}

std::optional<ConversionPattern> conversion_ending_at(const Graph& graph, ggml_tensor* values) {
    if (values->view_src || !is_plain(values)) return {};
    ggml_tensor *first = values->src[0], *second = values->src[1];
    if (const auto gating = gating_of(values)) return ConversionPattern{{{}, false, 0, *gating}, {second, first}};
    if (is_unary(values, GGML_UNARY_OP_SILU) && graph.is_inner(first, GGML_OP_SCALE) &&
        float_parameter(first, 1) == 0) {
        return ConversionPattern{{{}, false, 0, {Activation::SILU, float_parameter(first, 0), 0}}, {first->src[0]}};
    }
    if (values->op != GGML_OP_MUL) return {};
    if (graph.is_inner(first, GGML_OP_RMS_NORM) && is_weight_row(second, values->ne[0])) {
        return ConversionPattern{{{}, true, float_parameter(first, 0), {}}, {first->src[0], second}};
    }
    const bool is_sigmoid = graph.is_inner(second, GGML_OP_UNARY) && ggml_get_unary_op(second) == GGML_UNARY_OP_SIGMOID;
    if (!is_sigmoid || !ggml_are_same_shape(first, second)) return {};
    // The gate of Qwen3.5's attention lies among its queries, from where the shader can read it with no copy.
    ggml_tensor* gate = graph.is_inner(second->src[0], GGML_OP_CONT) ? second->src[0]->src[0] : second->src[0];
    return ConversionPattern{{{}, false, 0, {Activation::SIGMOID, 0, 0}}, {first, gate}};
}

ggml_tensor* rotation_stored_by(const ggml_tensor* node) {
    if (node->op != GGML_OP_SET_ROWS) return nullptr;
    const ggml_tensor* rows = node->src[0];
    ggml_tensor* rotation = rows->view_src;
    const bool is_whole = rotation && is_plain(rows) && ggml_nelements(rows) == ggml_nelements(rotation);
    return is_whole && is_hadamard_product(rotation) ? rotation : nullptr;
}

ggml_tensor* attention_rotated_by(const Graph& graph, const ggml_tensor* node) {
    if (!is_hadamard_product(node)) return nullptr;
    ggml_tensor* source = node->src[1];
    while (graph.is_inner(source, GGML_OP_RESHAPE)) source = source->src[0];
    const bool attends = graph.is_inner(source, GGML_OP_CUSTOM) && as_paged_attention(source).layout;
    return attends && !lists_of(source) && source->ne[0] % node->ne[0] == 0 ? source : nullptr;
}

}  // namespace engine
