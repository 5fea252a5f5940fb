#include "products.h"

#include "conversion.h"
#include "grids.h"
#include "product-tiles.h"
#include "shaders.h"

namespace engine {
namespace {

constexpr uint32_t NONE = UINT32_MAX;

/** The shader's bit that asks for the result in f32. It follows those of the optional operands. */
constexpr uint32_t VALUES = 32;

/** The range of a buffer that holds all of a product's weights and biases, which the shader binds as one. */
class WeightRange {
  public:
    explicit WeightRange(const ProductOperands& operands) : first(operands.weights[0]) {
        for (const ggml_tensor* each : operands.weights) add(each);
        for (const ggml_tensor* each : operands.biases) add(each);
    }

    bool is_bindable(const vk_device& device) const {
        return usable && size() <= device->properties.limits.maxStorageBufferRange;
    }

    vk_subbuffer buffer(const Recorder& recorder) const {
        ggml_tensor whole = *first;
        whole.type = GGML_TYPE_I8;
        std::fill_n(whole.ne, GGML_MAX_DIMS, 1);
        whole.ne[0] = size();
        whole.nb[0] = 1;
        return recorder.buffer(&whole);
    }

    uint32_t byte_of(const ggml_tensor* tensor) const { return address_of(tensor) - address_of(first); }
    uint32_t word_of(const ggml_tensor* tensor) const { return tensor ? byte_of(tensor) / 4 : NONE; }

  private:
    const ggml_tensor* first;
    uintptr_t end = 0;
    bool usable = true;

    static uintptr_t address_of(const ggml_tensor* tensor) { return reinterpret_cast<uintptr_t>(tensor->data); }

    size_t size() const { return end - address_of(first); }

    void add(const ggml_tensor* tensor) {
        if (!tensor) return;
        usable &= tensor->buffer == first->buffer && !tensor->view_src && ggml_is_contiguous(tensor) &&
                  (address_of(tensor) - address_of(first)) % 16 == 0;
        if (address_of(tensor) < address_of(first)) first = tensor;
        end = std::max(end, address_of(tensor) + ggml_nbytes(tensor));
    }
};

/** The operands that the shader has a bit for, in the order of those bits and of their bindings. */
std::array<const ggml_tensor*, 5> optional_operands(const ProductOperands& operands) {
    return {operands.router_weights, operands.addends[0], operands.addends[1], operands.addend_gate,
            operands.expert_scales};
}

/** Where the product writes f16 numbers, if it does. */
ShaderCopy written_copy(const Product& product) {
    const auto terms = product.terms();
    return terms ? copy_at(*terms, product.result.values_size(), UnitOrder::CONSECUTIVE) : copy_of(product.result, 0);
}

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node, const Product& product) {
    const ProductOperands operands = product.unpack(node);
    for (const ggml_tensor* operand : optional_operands(operands)) {
        if (operand && !is_bindable(device, operand)) return false;
    }
    const ggml_tensor* routes = operands.routes;
    if (routes && (routes->nb[0] != sizeof(int32_t) || !is_bindable(device, routes))) return false;
    const vk::PhysicalDeviceLimits& limits = device->properties.limits;
    // An input or a gated result is followed by up to three converted copies.
    const size_t input = operands.weights[0]->ne[0] * (product.shared_input ? product.tokens : product.columns());
    const size_t floats = std::max(3 * input, (product.is_gated() ? 2 : 1) * product.size(operands));
    return floats * sizeof(float) <= std::min<size_t>(limits.maxStorageBufferRange, device->max_buffer_size) &&
           product.columns() <= limits.maxComputeWorkGroupCount[0] && WeightRange(operands).is_bindable(device) &&
           layout_for(device, product, operands) == product.layout();
}

void record(Recorder& recorder, const ggml_tensor* node, const Product& product) {
    const ProductOperands operands = product.unpack(node);
    const ggml_tensor* weights = operands.weights[0];
    const ProductTile tile = product_tile(recorder.backend->device, recorder.selection, product, operands);
    const WeightRange range(operands);
    const uint32_t sharing = product.shared_input ? product.choices : 1;
    const Columns inputs = Columns::of(weights->ne[0], product.columns() / sharing, product.layout());
    struct {
        uint32_t rows[MAX_MATRICES], weights[MAX_MATRICES], biases[MAX_MATRICES], results[MAX_MATRICES];
        ShaderCopy copy;
        uint32_t row_units, row_bytes, expert_rows, columns, row_threads, input_octets, sharing;
        uint32_t present, activation;
        float alpha, limit;
    } parameters{{},
                 {},
                 {},
                 {},
                 written_copy(product),
                 uint32_t(weights->ne[0] / 32),
                 uint32_t(weights->nb[1]),
                 uint32_t(weights->ne[1]),
                 product.columns(),
                 tile.row_threads,
                 uint32_t(inputs.scales_size() / 4),
                 sharing,
                 product.result.only_copies || product.terms() ? 0 : VALUES,
                 uint32_t(product.gating.activation),
                 product.gating.alpha,
                 product.gating.limit};
    for (uint32_t i = 0; i < operands.matrices(); ++i) {
        parameters.rows[i] = product.is_gated() ? product.result.width : operands.weights[i]->ne[1];
        parameters.weights[i] = range.byte_of(operands.weights[i]);
        parameters.biases[i] = range.word_of(operands.biases[i]);
        parameters.results[i] = product.offset_of(operands, i);
    }
    if (product.is_gated() && operands.matrices() == 1) {
        const uint32_t rows = parameters.rows[1] = product.result.width;
        parameters.weights[1] = parameters.weights[0] + rows * parameters.row_bytes;
        parameters.biases[1] = operands.biases[0] ? parameters.biases[0] + rows : NONE;
    }

    const vk_subbuffer columns = recorder.buffer(operands.columns);
    const auto bound = [&](const ggml_tensor* operand) { return operand ? recorder.buffer(operand) : columns; };
    const auto optional = optional_operands(operands);
    for (size_t i = 0; i < optional.size(); ++i) parameters.present |= (optional[i] != nullptr) << i;
    const vk_subbuffer grid = grid_of(recorder, weights->type).value_or(columns);
    const auto dispatch = [&](const Shader& shader, const Constants& constants, std::array<uint32_t, 3> workgroups) {
        recorder.dispatch(
            shader, constants,
            {recorder.buffer(node), range.buffer(recorder), columns, bound(operands.routes), bound(optional[0]),
             bound(optional[1]), bound(optional[2]), bound(optional[3]), bound(optional[4]), grid},
            parameters, workgroups);
    };
    dispatch(*tile.shader, tile.constants, tile.workgroups);
    if (product.layout() != Layout::TILES || parameters.copy.units == 0) return;

    recorder.barrier();
    if (product.summed) {
        dispatch(shaders::expert_sums, {128, product.choices},
                 {CEIL_DIV(product.tokens, 16u), product.result.width / 64, 1});
    } else {
        dispatch(shaders::column_scales, {256, 8}, {CEIL_DIV(product.columns(), 8), 1, 1});
    }
}

void record(Recorder& recorder, const ggml_tensor* node, const Routes& routes) {
    const ggml_tensor* ids = node->src[0];
    const struct {
        uint32_t columns, choices, token_stride, tile;
    } parameters{routes.columns(), routes.choices, ids ? uint32_t(ids->nb[1] / 4) : 0, routes.tile()};
    const uint32_t threads = routes.columns() > 1024 ? most_threads(recorder.backend->device) : 64;
    recorder.dispatch(shaders::routes, {threads, Routes::GROUP},
                      {recorder.buffer(node), recorder.buffer(ids ? ids : node)}, parameters,
                      {routes.experts + 1, 1, 1});
}

}  // namespace engine
