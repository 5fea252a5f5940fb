#include "products.h"

#include "conversion.h"
#include "product-tiles.h"
#include "shaders.h"

namespace engine {
namespace {

constexpr uint32_t NONE = UINT32_MAX;

/** The range of a buffer that holds all of a product's weights, biases and scales, which the shader binds as one. */
class WeightRange {
  public:
    explicit WeightRange(const ProductOperands& operands) : first(operands.weights[0]) {
        for (const ggml_tensor* each : operands.weights) add(each);
        for (const ggml_tensor* each : operands.biases) add(each);
        add(operands.expert_scales);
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
std::array<const ggml_tensor*, 4> optional_operands(const ProductOperands& operands) {
    return {operands.router_weights, operands.addends[0], operands.addends[1], operands.addend_gate};
}

}  // namespace

bool supports(const vk_device& device, const ggml_tensor* node, const Product& product) {
    const ProductOperands operands = product.unpack(node);
    for (const ggml_tensor* operand : optional_operands(operands)) {
        if (operand && !is_bindable(device, operand)) return false;
    }
    const ggml_tensor* routes = operands.routes;
    if (routes && (routes->nb[0] != sizeof(int32_t) || !is_bindable(device, routes))) return false;
    return WeightRange(operands).is_bindable(device) && has_tile(device, product);
}

void record(Recorder& recorder, const ggml_tensor* node, const Product& product) {
    const ProductOperands operands = product.unpack(node);
    const ggml_tensor* weights = operands.weights[0];
    const ProductTile tile = product_tile(recorder.backend->device, product, operands);
    const WeightRange range(operands);
    const uint32_t sharing = product.shared_input ? product.choices : 1;
    const Columns inputs{uint32_t(weights->ne[0]), uint16_t(product.columns() / sharing), 0, product.matrices};
    struct {
        uint32_t rows[MAX_MATRICES], weights[MAX_MATRICES], biases[MAX_MATRICES], results[MAX_MATRICES];
        ShaderCopy copy;
        uint32_t row_units, row_bytes, expert_rows, columns, row_threads, input_octets, sharing, expert_scales;
        uint32_t present, activation;
        float alpha, limit;
    } parameters{{},
                 {},
                 {},
                 {},
                 copy_of(product.result, 0),
                 uint32_t(weights->ne[0] / 32),
                 uint32_t(weights->nb[1]),
                 uint32_t(weights->ne[1]),
                 product.columns(),
                 tile.row_threads,
                 uint32_t(inputs.scales_size() / 4),
                 sharing,
                 range.word_of(operands.expert_scales),
                 0,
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
    recorder.dispatch(*tile.shader, tile.constants,
                      {recorder.buffer(node), range.buffer(recorder), columns, bound(operands.routes),
                       bound(optional[0]), bound(optional[1]), bound(optional[2]), bound(optional[3])},
                      parameters, tile.workgroups);
}

void record(Recorder& recorder, const ggml_tensor* node, const Routes&) {
    const ggml_tensor* ids = node->src[0];
    const struct { uint32_t choices, token_stride; } parameters{uint32_t(ids->ne[0]), uint32_t(ids->nb[1] / 4)};
    recorder.dispatch(shaders::routes, {128, Routes::GROUP}, {recorder.buffer(node), recorder.buffer(ids)}, parameters,
                      {uint32_t(ggml_nelements(ids)), 1, 1});
}

}  // namespace engine
