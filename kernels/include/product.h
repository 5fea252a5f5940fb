// Quantized weights times a few columns, with the small operations that follow such a product in a model.
#pragma once

#include "columns.h"

namespace engine {

/** Matrices of one type that read the same columns are multiplied in one dispatch, up to this many. */
constexpr uint32_t MAX_MATRICES = 4;

/** Any operand but the columns and the first weights may be missing. */
struct ProductOperands {
    /** One converted copy of a `Columns`. */
    ggml_tensor* columns;
    /** The experts that one token has chosen or, for several tokens, the result of `Routes`. */
    ggml_tensor* routes;
    std::array<ggml_tensor*, MAX_MATRICES> weights, biases;
    /** An expert's product is multiplied by its scale, gets its bias, and is then multiplied by the router's weight. */
    ggml_tensor *expert_scales, *router_weights;
    /** These are added last. The first is multiplied by the sigmoid of `addend_gate`, which has a value for each
     * column. */
    std::array<ggml_tensor*, 2> addends;
    ggml_tensor* addend_gate;

    auto all() {
        return std::array{&columns,       &routes,         &weights[0], &weights[1], &weights[2],
                          &weights[3],    &biases[0],      &biases[1],  &biases[2],  &biases[3],
                          &expert_scales, &router_weights, &addends[0], &addends[1], &addend_gate};
    }

    uint32_t matrices() const { return std::find(weights.begin(), weights.end(), nullptr) - weights.begin(); }
};

/**
 * Without a gating, the result holds each matrix's product in turn, each from a `bindable` offset. With one, the first
 * matrix is the gate and the second is what it multiplies, unless one matrix holds both, and the result is `Columns`.
 */
struct Product {
    static constexpr uint64_t TAG = 0x746375646f727065;
    /** `width` is the rows of the first matrix's result. */
    Columns result;
    Gating gating;
    uint16_t tokens;
    /** The experts for each token, or 0 for dense weights. */
    uint16_t choices;
    /** A bit for each of `ProductOperands::all` that the node has. */
    uint16_t present;
    /** Whether the columns that it reads are laid out for cooperative matrices. */
    bool matrices : 1;
    /** Whether the sums must be in f32 throughout. */
    bool precise : 1;
    /** Whether a token's experts all read one column. */
    bool shared_input : 1;
    /** Whether the experts' results, which are of one token, are added up. */
    bool summed : 1;

    uint32_t columns() const { return tokens * std::max<uint32_t>(choices, 1); }
    bool is_gated() const { return gating.activation != Activation::NONE; }
    /** A gated product's workgroup computes one unit of one order, and so never sees a whole column. */
    bool can_write_result() const { return is_gated() && result.copies() <= 1 && !result.matrices; }

    /** A node has fewer places than a product has kinds of operands, so it lists only those present. */
    OperandList pack(ProductOperands operands) {
        OperandList list{};
        size_t bit = 0, count = 0;
        present = 0;
        for (ggml_tensor** operand : operands.all()) {
            present |= (*operand != nullptr) << bit++;
            if (*operand) list.at(count++) = *operand;
        }
        return list;
    }

    ProductOperands unpack(const ggml_tensor* node) const {
        ProductOperands operands{};
        size_t bit = 0, count = 0;
        for (ggml_tensor** operand : operands.all()) {
            if (present >> bit++ & 1) *operand = node->src[count++];
        }
        return operands;
    }

    /** Where an ungated matrix's result starts, in floats. */
    size_t offset_of(const ProductOperands& operands, uint32_t matrix) const {
        size_t offset = 0;
        for (uint32_t i = 0; i < matrix; ++i) offset += bindable(operands.weights[i]->ne[1] * result.count);
        return offset;
    }
};

/**
 * Sorts a batch's choices of experts, its one operand, by expert. Each entry of the result is four integers: the
 * column, its expert, and the size of the group of that expert's columns that starts here, or 0.
 */
struct Routes {
    static constexpr uint64_t TAG = 0x736574756f726565;
    /** Few experts have more tokens than this, and each column of a group takes registers. */
    static constexpr uint32_t GROUP = 4;
};

}  // namespace engine
