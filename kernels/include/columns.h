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
        case GGML_TYPE_Q4_0:
        case GGML_TYPE_Q5_1:
        case GGML_TYPE_Q8_0:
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
 * The result of an operation that feeds products: its values in f32, and after them up to one converted copy for each
 * `UnitOrder`. A copy is a scale for each 32 values, and then the f16 numbers. Sizes and offsets are in floats.
 */
struct Columns {
    uint32_t width;
    uint16_t count;
    /** Two bits for each copy, from the lowest, which hold its `UnitOrder` plus one. */
    uint8_t orders;
    /** Whether the copies are laid out for cooperative matrices. Each column then has one scale in all. */
    bool matrices;

    uint32_t copies() const { return (orders > 0) + (orders > 3) + (orders > 15); }
    UnitOrder first_order() const { return UnitOrder(orders ? (orders & 3) - 1 : 0); }

    size_t values_size() const { return bindable(size_t(width) * count); }
    size_t scales_size() const { return bindable(size_t(width) / 32 * count); }
    /** The last matrix of 16 columns reads past the last column. */
    size_t copy_size() const { return scales_size() + bindable(size_t(width) / 2 * count) + (matrices ? 1024 : 0); }
    size_t size() const { return values_size() + copies() * copy_size(); }

    /** Adds a copy, and returns its offset. */
    size_t add(UnitOrder order) {
        const size_t offset = size();
        orders |= (int(order) + 1) << 2 * copies();
        return offset;
    }
};

/** ggml's gated activations. `shaders/activations.glsl` has the same numbers. */
enum class Activation : uint8_t { NONE, SWIGLU, GEGLU, SWIGLU_OAI, SIGMOID };

struct Gating {
    Activation activation;
    /** Of `SWIGLU_OAI`. */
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
