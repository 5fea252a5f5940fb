// The inputs of our products. A column is one token's input, or that of one expert that a token has chosen.
//
// A product reads columns as f16, in the order in which it decodes its weights. The operation that computes the values
// writes them in that form too, which saves a dispatch. Each run of values has a scale, a power of two that keeps the
// f16 numbers and their sums in range.
#pragma once

#include "custom-operation.h"

namespace engine {

/** How a type of weights spreads the 32 values that one thread decodes. `shaders/units.glsl` defines each order. */
enum class UnitOrder : uint8_t { CONSECUTIVE, WITHIN_64, WITHIN_128 };

/** Nothing if our products cannot read the type. */
inline std::optional<UnitOrder> unit_order(ggml_type type) {
    switch (type) {
        case GGML_TYPE_F16:
        case GGML_TYPE_BF16:
        case GGML_TYPE_Q4_0:
        case GGML_TYPE_Q5_0:
        case GGML_TYPE_Q5_1:
        case GGML_TYPE_Q8_0:
        case GGML_TYPE_IQ2_XXS:
        case GGML_TYPE_IQ3_XXS:
        case GGML_TYPE_IQ3_S:
        case GGML_TYPE_IQ4_NL:
        case GGML_TYPE_IQ4_XS:
        case GGML_TYPE_MXFP4:
            return UnitOrder::CONSECUTIVE;
        case GGML_TYPE_Q4_K:
        case GGML_TYPE_Q5_K:
            return UnitOrder::WITHIN_64;
        case GGML_TYPE_Q2_K:
        case GGML_TYPE_Q3_K:
        case GGML_TYPE_Q6_K:
            return UnitOrder::WITHIN_128;
        default:
            return {};
    }
}

/** A size in floats, padded so that a shader can bind what follows it. */
inline size_t bindable(size_t floats) { return GGML_PAD(floats, 64); }

/**
 * How a converted copy is arranged. Each of the three shaders for products reads one. `shaders/columns.glsl` agrees.
 */
enum class Layout : uint32_t {
    /** For `product.comp`: [column][octet of a unit][unit], with a scale for each unit. */
    UNITS,
    /** For `product_coopmat.comp`: [16 values][column], with one scale for each column. */
    MATRICES,
    /**
     * For `tiled_product_coopmat.comp`: [64 values][column]. It reads one scale for each column. Its workgroups see
     * only a part of a column, so they write a scale for each 16 values, as [16 values][column].
     */
    TILES
};

constexpr std::array<Layout, 3> LAYOUTS{Layout::UNITS, Layout::MATRICES, Layout::TILES};

/**
 * The result of an operation that feeds products: its values in f32, and after them up to one converted copy for each
 * `UnitOrder`. A copy is its scales, and then the f16 numbers. Sizes and offsets are in floats.
 */
struct Columns {
    uint32_t width;
    uint32_t count : 23;
    /** Two bits for each copy, from the lowest, which hold its `UnitOrder` plus one. */
    uint32_t orders : 6;
    Layout layout : 2;
    /** Set if nothing reads the values in f32, which then need not be written. */
    uint32_t only_copies : 1;

    static constexpr uint32_t MAX_COUNT = (1 << 23) - 1, MAX_COPIES = 3;

    static Columns of(int64_t width, int64_t count, Layout layout = Layout::UNITS) {
        Columns columns{};
        columns.width = width;
        columns.count = count;
        columns.layout = layout;
        return columns;
    }

    uint32_t copies() const { return (orders > 0) + (orders > 3) + (orders > 15); }
    UnitOrder first_order() const { return UnitOrder(orders ? (orders & 3) - 1 : 0); }

    size_t values_size() const { return bindable(size_t(width) * count); }
    size_t scales_size() const { return bindable(size_t(width) / (layout == Layout::TILES ? 16 : 32) * count); }
    /** With `MATRICES`, the last matrix of 16 columns reads past the last column. */
    size_t copy_size() const {
        return scales_size() + bindable(size_t(width) / 2 * count) + (layout == Layout::MATRICES ? 1024 : 0);
    }
    size_t size() const { return values_size() + copies() * copy_size(); }

    /** Adds a copy, and returns its offset. */
    size_t add(UnitOrder order) {
        const size_t offset = size();
        orders |= (int(order) + 1) << 2 * copies();
        return offset;
    }
};

/** ggml's gated activations. `shaders/activations.glsl` has the same numbers. */
enum class Activation : uint8_t { NONE, SWIGLU, GEGLU, SWIGLU_OAI, SIGMOID, SWIGLU_CLAMP, SILU };

struct Gating {
    Activation activation;
    /**
     * `SWIGLU_OAI` has both. `SWIGLU_CLAMP` has a limit, and `SILU` scales its input by `alpha` and ignores the gate.
     */
    float alpha, limit;
};

/**
 * Converts values to columns, after an optional last step of their computation. The operands are the values and, for
 * a norm, its weights or, for a gating, the gate.
 */
struct Conversion {
    static constexpr uint64_t TAG = 0x747265766e6f6365;
    Columns result;
    bool norm;
    float epsilon;
    Gating gating;

    bool can_write_result() const { return true; }
};

}  // namespace engine
