#include "hooks.h"

#include <string_view>

#include "attention.h"
#include "products.h"
#include "selection.h"

using namespace engine;

namespace {

// Every processor loads this library to ask whether it suits. So no code may run at load, since it could use AVX-512.
Selection& selected() {
    static Selection selection = selection_by_environment();
    return selection;
}

bool select_kernels(ggml_backend_dev_t, const Selection& selection) {
    selected() = selection;
    return true;
}

// Products are ours for every number of tokens or for none, so that a token's sums do not depend on its batch.
bool is_our_product(const ggml_tensor* node) {
    const bool wanted = (node->op == GGML_OP_MUL_MAT && selected().dense_products.any()) ||
                        (node->op == GGML_OP_MUL_MAT_ID && selected().expert_products.any());
    return wanted && supports_product(node);
}

bool is_our_attention(const ggml_tensor* node) {
    return node->op == GGML_OP_FLASH_ATTN_EXT && selected().attention && supports_attention(node);
}

}  // namespace

bool engine_cpu_compute(const ggml_compute_params* params, ggml_tensor* node) {
    if (is_our_product(node)) {
        compute_product(*params, node);
    } else if (is_our_attention(node)) {
        compute_attention(*params, node);
    } else {
        return false;
    }
    return true;
}

size_t engine_cpu_work_size(const ggml_tensor* node, int threads) {
    if (is_our_product(node)) return product_work_size(node);
    return is_our_attention(node) ? attention_work_size(node, threads) : 0;
}

void* engine_cpu_proc_address(const char* name) {
    return std::string_view(name) == "engine_select_kernels" ? reinterpret_cast<void*>(select_kernels) : nullptr;
}
