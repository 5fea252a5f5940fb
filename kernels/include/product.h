// Weights times columns, with the small operations that follow such a product in a model.
#pragma once

#include "columns.h"

namespace engine {

/** Matrices of one type that read the same columns are multiplied in one dispatch, up to this many. */
constexpr uint32_t MAX_MATRICES = 4;

/** Any operand but the columns and the first weights may be missing. */
struct ProductOperands {
    /** One converted copy of a `Columns`. */
    ggml_tensor* columns;
    /** The experts that one token has chosen or, if the product `has_routes`, the result of `Routes`. */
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
    /** The `Layout` of the columns that it reads. */
    uint16_t input_layout : 2;
    /** Whether the sums must be in f32 throughout. */
    uint16_t precise : 1;
    /** Whether a token's experts all read one column. */
    uint16_t shared_input : 1;
    /** Whether the results of each token's experts are added up. */
    uint16_t summed : 1;
    /** Whether the experts are latent attention's matrices for each head, all of which every token uses in turn. */
    uint16_t by_head : 1;

    Layout layout() const { return Layout(input_layout); }
    uint32_t columns() const { return tokens * std::max<uint32_t>(choices, 1); }
    bool is_gated() const { return gating.activation != Activation::NONE; }
    bool has_routes() const { return choices && (tokens > 1 || by_head); }

    /** A gated product's workgroup computes a few units of one order, and so never sees a whole column. */
    bool can_write_result() const {
        return is_gated() && result.copies() <= 1 && result.layout == layout() && layout() != Layout::MATRICES;
    }

    /** With tiles, a token's experts are in different workgroups. Their results wait in f16, after the sums' place. */
    std::optional<Columns> terms() const {
        if (!summed || layout() != Layout::TILES) return {};
        return Columns::of(result.width, columns(), Layout::TILES);
    }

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

    /** The floats in its node. */
    size_t size(const ProductOperands& operands) const {
        if (is_gated()) return result.size();
        return offset_of(operands, operands.matrices()) + (terms() ? terms()->copy_size() : 0);
    }
};

/**
 * Sorts a batch's choices of experts by expert. They are its one operand; without that, a token's n-th choice is the
 * n-th expert. The result has an entry of four integers for each column: the column, its expert, and the size of the
 * group of that expert's columns that starts here, or 0. An entry for each tile follows: its first column's entry, its
 * expert, and its size, which can be 0.
 */
struct Routes {
    static constexpr uint64_t TAG = 0x736574756f726565;
    /** In a short batch few experts have more tokens than this, and each column of a group takes registers. */
    static constexpr uint32_t GROUP = 4;

    uint32_t tokens, choices, experts;

    static Routes of(const Product& product, const ggml_tensor* weights) {
        return {product.tokens, product.choices, uint32_t(weights->ne[2])};
    }

    uint32_t columns() const { return tokens * choices; }

    /** The columns of a tile, which are enough for an expert's average. Counts vary most where they are small. */
    uint32_t tile() const {
        uint32_t size = columns() <= 8 * experts ? 16 : 32;
        while (size < 128 && size * experts < columns()) size *= 2;
        return size;
    }

    /** Each expert can end in a tile that is not full, and so can the choices of no expert. */
    uint32_t tiles() const { return columns() / tile() + experts + 1; }

    size_t size() const { return 4 * (columns() + tiles()); }
};

}  // namespace engine
