#include <map>
#include <unordered_set>

#include "exports.h"
#include "patterns.h"
#include "rotations.h"
#include "streams.h"

namespace engine {
namespace {

void grow(ggml_tensor* node, size_t floats) {
    if (floats <= size_t(ggml_nelements(node))) return;
    node->ne[0] = floats;
    node->ne[1] = node->ne[2] = node->ne[3] = 1;
    node->nb[1] = node->nb[2] = node->nb[3] = floats * sizeof(float);
}

class Fusion {
  public:
    Fusion(ggml_context* context, ggml_cgraph* graph, const Placement& placement)
        : context(context), graph(graph), placement(placement) {}

    bool run() {
        const bool rotations = fuse_rotations(graph, placement);
        find_products();
        if (products.empty() && !rotations) return false;
        merge_products();
        for (const Planned& planned : products) add_product(planned);
        graph.finish();
        for (const auto& [writer, values] : written) {
            if (graph.is_needed(values)) continue;
            skip_values<Conversion>(writer);
            skip_values<Product>(writer);
            skip_values<StreamStep>(writer);
        }
        return true;
    }

  private:
    /** `results` are the tensors that it computes: one for each matrix, or one in all if it is gated. */
    struct Planned : ProductPattern {
        std::vector<ggml_tensor*> results;
    };

    ggml_context* context;
    Graph graph;
    const Placement& placement;
    /** In the order of the graph. */
    std::vector<Planned> products;
    /** The views of converted columns, by their values, their order and their layout. */
    std::map<std::tuple<const ggml_tensor*, UnitOrder, Layout>, ggml_tensor*> copies;
    /** For values that no operation of ours computes, the conversion that reads them. */
    std::unordered_map<const ggml_tensor*, ggml_tensor*> conversions;
    /** For each operation that writes a converted copy, the values that it is a copy of. */
    std::unordered_map<ggml_tensor*, const ggml_tensor*> written;
    /** By the chosen experts, if there are any, and the sizes. */
    std::map<std::tuple<const ggml_tensor*, uint32_t, uint32_t>, ggml_tensor*> routes;

    /** Gives the product the layout that the device's shader for it reads. It stays as it is if there is no shader. */
    bool choose_layout(Product& product, const ProductOperands& operands) const {
        for (const Layout layout : LAYOUTS) {
            Product tried = product;
            tried.input_layout = uint16_t(layout);
            const OperandList list = tried.pack(operands);
            const ggml_tensor node = question(tried, list);
            if (!placement.has_kernel(&node, operands.weights[0])) continue;
            product = tried;
            return true;
        }
        return false;
    }

    /** Whether the product's input can at least be converted with nothing fused. */
    bool can_convert(const ProductPattern& found) const {
        const ggml_tensor node = question(Conversion{}, {found.input});
        return placement.has_kernel(&node, found.operands.weights[0]);
    }

    /** From the end, so that each product gets the longest pattern that a kernel takes. */
    void find_products() {
        std::unordered_set<const ggml_tensor*> replaced;
        for (auto last = graph.nodes().rbegin(); last != graph.nodes().rend(); ++last) {
            auto found = product_ending_at(graph, *last);
            if (!found || replaced.count(found->replaced[0]) || !can_convert(*found)) continue;
            if (!choose_layout(found->product, found->operands)) continue;
            replaced.insert(found->replaced.begin(), found->replaced.end());
            products.push_back({*found, {*last}});
        }
        std::reverse(products.begin(), products.end());
    }

    /** Puts the products of one input together, such as queries, keys and values, where their types agree. */
    void merge_products() {
        std::vector<Planned> merged;
        std::map<std::tuple<const ggml_tensor*, ggml_type, bool>, size_t> open;
        for (Planned& planned : products) {
            const ProductOperands& own = planned.operands;
            if (!planned.product.choices && !planned.product.is_gated() && !own.addends[0]) {
                const std::tuple key{planned.input, own.weights[0]->type, bool(planned.product.precise)};
                const auto earlier = open.find(key);
                if (earlier != open.end() && join(merged[earlier->second], planned)) continue;
                open[key] = merged.size();
            }
            merged.push_back(std::move(planned));
        }
        products = std::move(merged);
    }

    bool join(Planned& group, const Planned& planned) const {
        const size_t index = group.results.size();
        if (index == MAX_MATRICES) return false;
        ProductOperands operands = group.operands;
        operands.weights[index] = planned.operands.weights[0];
        operands.biases[index] = planned.operands.biases[0];
        // The group now has more rows, so the device may prefer another shader for it, which reads another layout.
        if (!choose_layout(group.product, operands)) return false;
        group.operands = operands;
        group.results.push_back(planned.results[0]);
        return true;
    }

    void add_product(Planned planned) {
        Product& product = planned.product;
        ProductOperands& operands = planned.operands;
        const ggml_tensor* weights = operands.weights[0];
        operands.columns = columns_of(planned.input, *unit_order(weights->type), product.layout(), weights);
        if (product.has_routes()) operands.routes = routes_of(operands.routes, Routes::of(product, weights), weights);
        const OperandList list = product.pack(operands);
        ggml_tensor* node = add(product, product.size(operands), list, weights);
        for (size_t i = 0; i < planned.results.size(); ++i) {
            graph.replace(planned.results[i], node, product.offset_of(operands, i));
        }
    }

    template <class Parameters>
    ggml_tensor* add(const Parameters& parameters, size_t size, const OperandList& operands,
                     const ggml_tensor* weights) {
        ggml_tensor* node = custom_operation(context, parameters, {int64_t(size), 1, 1}, operands);
        placement.assign(node, weights);
        return node;
    }

    ggml_tensor* routes_of(ggml_tensor* ids, const Routes& sizes, const ggml_tensor* weights) {
        ggml_tensor*& node = routes[{ids, sizes.tokens, sizes.experts}];
        if (!node) node = add(sizes, sizes.size(), {ids}, weights);
        return node;
    }

    ggml_tensor* columns_of(ggml_tensor* values, UnitOrder order, Layout layout, const ggml_tensor* weights) {
        ggml_tensor*& copy = copies[{values, order, layout}];
        if (copy) return copy;
        take_over(values, weights);
        ggml_tensor* writer = values->op == GGML_OP_VIEW && values->view_offs == 0 ? values->src[0] : nullptr;
        if (writer && (copy = add_copy(writer, values, order, layout))) return copy;
        ggml_tensor*& conversion = conversions[values];
        if (conversion && (copy = add_copy(conversion, values, order, layout))) return copy;
        conversion = add(Conversion{columns_for(values), false, 0, {}}, 1, {values}, weights);
        return copy = add_copy(conversion, values, order, layout);
    }

    static Columns columns_for(const ggml_tensor* values) { return Columns::of(values->ne[0], ggml_nrows(values)); }

    /** Has `values` computed by an operation that can write columns too, if we have one for it. */
    void take_over(ggml_tensor* values, const ggml_tensor* weights) {
        if (const auto delta = parameters_of<DeltaNet>(values)) {
            const DeltaOperands operands = DeltaOperands::of(values);
            if (!placement.has_kernel(values, operands.states)) return;
            graph.replace(values, add(*delta, delta->result.size(), operands.list(), operands.states), 0);
        } else if (auto found = conversion_ending_at(graph, values)) {
            found->conversion.result = columns_for(values);
            const ggml_tensor node = question(found->conversion, found->operands);
            if (!placement.has_kernel(&node, weights)) return;
            graph.replace(values, add(found->conversion, 1, found->operands, weights), 0);
        }
    }

    template <class Parameters>
    static void skip_values(ggml_tensor* writer) {
        auto parameters = parameters_of<Parameters>(writer);
        if (!parameters) return;
        parameters->result.only_copies = true;
        set_parameters(writer, *parameters);
    }

    /** Has `writer` write one more converted copy of `values`, and gives a view of that. Null if it cannot. */
    ggml_tensor* add_copy(ggml_tensor* writer, const ggml_tensor* values, UnitOrder order, Layout layout) {
        ggml_tensor* copy = add_copy<Conversion>(writer, values, order, layout);
        if (!copy) copy = add_copy<Product>(writer, values, order, layout);
        if (!copy) copy = add_copy<StreamStep>(writer, values, order, layout);
        return copy ? copy : add_copy<DeltaNet>(writer, values, order, layout);
    }

    template <class Parameters>
    ggml_tensor* add_copy(ggml_tensor* writer, const ggml_tensor* values, UnitOrder order, Layout layout) {
        auto parameters = parameters_of<Parameters>(writer);
        if (!parameters) return nullptr;
        Columns& result = parameters->result;
        const bool is_whole = result.width == values->ne[0] && result.count == ggml_nrows(values);
        if (!is_whole || (result.orders && result.layout != layout)) return nullptr;
        result.layout = layout;
        const size_t offset = result.add(order);
        if (!parameters->can_write_result()) return nullptr;
        set_parameters(writer, *parameters);
        grow(writer, result.size());
        written[writer] = values;
        return ggml_view_1d(context, writer, result.copy_size(), offset * sizeof(float));
    }
};

}  // namespace

bool fuse_products(ggml_context* context, ggml_cgraph* graph, const Placement& placement) {
    return Fusion(context, graph, placement).run();
}

}  // namespace engine
