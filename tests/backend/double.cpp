// A test double of AMD's ggml backends, never shipped. It registers as REGISTRY and computes on the CPU.
//
// As HRX it keeps that backend's documented habits: it "compiles" each new pair of token count and KV length, and fails
// on several sequences in a batch, without flash attention, with other KV than f16, or above 32,768 cells. It keeps
// kernels in the folder that CACHE_VARIABLE names, as 1bit's fork does. AMD's has no such variable.
//
//   DOUBLE_LOG         a file that gets a line `TOKENS KV_LENGTH` for each shape compiled
//   DOUBLE_COMPILE_MS  the delay of compiling a shape
//   DOUBLE_STEP_MS     the delay of every batch
//   DOUBLE_MEMORY_MIB  its memory, by default 8 GiB
//   DOUBLE_FAULT       wrong, nan, hang, bleed (a token sees other sequences' cells), lost (a batch of more than 128
//                      tokens loses the device), reset (a batch of one token does), pools (it is wrong over several KV
//                      pools at once), crowded (a batch of several sequences fails), forgetful (it keeps no kernel on
//                      disk) or absent (it has no device)
//   DOUBLE_FAULT_FROM  the KV length from which the first seven apply, and compiling is delayed
//   DOUBLE_FAULT_TO    the last KV length at which that is so, by default none
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <set>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "ggml-backend-impl.h"

namespace {

const bool kIsHrx = std::string(REGISTRY) == "HRX";

std::string variable(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

bool has_fault(const char* fault) { return variable("DOUBLE_FAULT") == fault; }

bool in_reach(int64_t kv_length) {
    const std::string last = variable("DOUBLE_FAULT_TO");
    if (!last.empty() && kv_length > std::stoi(last)) return false;
    return kv_length >= std::atoi(variable("DOUBLE_FAULT_FROM").c_str());
}

void delay(const char* name) {
    std::this_thread::sleep_for(std::chrono::milliseconds(std::atoi(variable(name).c_str())));
}

void compile(int64_t tokens, int64_t kv_length) {
    static std::set<std::string> loaded;
    const std::string shape = std::to_string(tokens) + " " + std::to_string(kv_length);
    const std::string kernel = variable(CACHE_VARIABLE) + "/" + shape;
    const bool cached = !variable(CACHE_VARIABLE).empty() && !has_fault("forgetful");
    if (!loaded.insert(shape).second || (cached && std::ifstream(kernel))) return;
    if (in_reach(kv_length)) delay("DOUBLE_COMPILE_MS");
    if (cached) std::ofstream(kernel) << shape;
    std::ofstream(variable("DOUBLE_LOG"), std::ios::app) << shape << "\n";
}

// Within one sequence, each token attends to the cell that the token before it has just written.
bool holds_one_sequence(const ggml_tensor* attention, const ggml_tensor* cells) {
    if (attention->src[0]->ne[3] > 1) return false;
    const ggml_tensor* mask = attention->src[3];
    if (mask == nullptr || cells == nullptr) return true;
    for (int64_t token = 1; token < attention->src[0]->ne[1]; ++token) {
        const int64_t cell = static_cast<const int64_t*>(cells->data)[token - 1] % mask->ne[0];
        const void* entry = static_cast<const char*>(mask->data) + token * mask->nb[1] + cell * mask->nb[0];
        if (std::isinf(ggml_fp16_to_fp32(*static_cast<const ggml_fp16_t*>(entry)))) return false;
    }
    return true;
}

bool hrx_accepts(ggml_cgraph* graph) {
    const ggml_tensor* cells = nullptr;
    for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
        const ggml_tensor* node = ggml_graph_node(graph, index);
        if (node->op == GGML_OP_SET_ROWS && node->src[1]->type == GGML_TYPE_I64) cells = node->src[1];
        if (node->op == GGML_OP_SOFT_MAX && node->src[1] != nullptr) return false;
        if (node->op != GGML_OP_FLASH_ATTN_EXT) continue;
        if (node->src[1]->type != GGML_TYPE_F16 || !holds_one_sequence(node, cells)) return false;
        if (node->src[1]->ne[1] > 32768) return false;
        compile(node->src[0]->ne[1], node->src[1]->ne[1]);
    }
    return true;
}

// As a kernel that takes attention to be causal over the whole pool, and never reads the mask.
void ignore_sequences(ggml_tensor* mask) {
    for (int64_t token = 0; token < mask->ne[1]; ++token) {
        auto* row = reinterpret_cast<ggml_fp16_t*>(static_cast<char*>(mask->data) + token * mask->nb[1]);
        int64_t end = mask->ne[0];
        while (end > 0 && row[end - 1] != 0) --end;
        std::fill_n(row, end, 0);
    }
}

float& scale_of(ggml_tensor* attention) { return *reinterpret_cast<float*>(attention->op_params); }

ggml_status compute(ggml_backend_t backend, ggml_cgraph* graph) {
    if ((kIsHrx || has_fault("crowded")) && !hrx_accepts(graph)) return GGML_STATUS_FAILED;
    delay("DOUBLE_STEP_MS");

    // Spoiling attention spoils the state that a batch leaves as well as its logits.
    std::vector<std::pair<ggml_tensor*, float>> scales;
    for (int index = 0; index < ggml_graph_n_nodes(graph); ++index) {
        ggml_tensor* node = ggml_graph_node(graph, index);
        if (node->op != GGML_OP_FLASH_ATTN_EXT || !in_reach(node->src[1]->ne[1])) continue;
        while (has_fault("hang")) std::this_thread::sleep_for(std::chrono::seconds(1));
        const int64_t tokens = node->src[0]->ne[1];
        if ((has_fault("lost") && tokens > 128) || (has_fault("reset") && tokens == 1))
            throw std::runtime_error("vk::Queue::submit: ErrorDeviceLost");
        if (has_fault("bleed")) ignore_sequences(node->src[3]);
        scales.emplace_back(node, scale_of(node));
        const bool is_wrong = has_fault("wrong") || (has_fault("pools") && node->src[1]->ne[3] > 1);
        scale_of(node) *= is_wrong ? -1 : has_fault("nan") ? NAN : 1;
    }
    const ggml_status status = ggml_backend_graph_compute(static_cast<ggml_backend_t>(backend->context), graph);
    for (const auto& [node, scale] : scales) scale_of(node) = scale;
    return status;
}

ggml_backend_t init_backend(ggml_backend_dev_t device, const char*) {
    static ggml_guid guid = {'d', 'o', 'u', 'b', 'l', 'e'};
    const ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
    auto* backend = new ggml_backend{&guid, {}, device, ggml_backend_dev_init(cpu, nullptr)};
    void* set_threads =
        ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), "ggml_backend_set_n_threads");
    reinterpret_cast<ggml_backend_set_n_threads_t>(set_threads)(static_cast<ggml_backend_t>(backend->context), 1);
    backend->iface.get_name = [](ggml_backend_t) { return REGISTRY "0"; };
    backend->iface.graph_compute = compute;
    backend->iface.free = [](ggml_backend_t self) {
        ggml_backend_free(static_cast<ggml_backend_t>(self->context));
        delete self;
    };
    return backend;
}

ggml_backend_buffer_type_t buffer_type(ggml_backend_dev_t device) {
    static ggml_backend_buffer_type type{{}, device, nullptr};
    type.iface.get_name = [](ggml_backend_buffer_type_t) { return REGISTRY "0"; };
    type.iface.get_alignment = [](ggml_backend_buffer_type_t) {
        return ggml_backend_buft_get_alignment(ggml_backend_cpu_buffer_type());
    };
    type.iface.alloc_buffer = [](ggml_backend_buffer_type_t self, size_t size) {
        const ggml_backend_buffer_t buffer = ggml_backend_buft_alloc_buffer(ggml_backend_cpu_buffer_type(), size);
        if (buffer != nullptr) buffer->buft = self;
        return buffer;
    };
    return &type;
}

ggml_backend_dev_t only_device(ggml_backend_reg_t registry, size_t) {
    static ggml_backend_device device{{}, registry, nullptr};
    device.iface.get_name = [](ggml_backend_dev_t) { return REGISTRY "0"; };
    device.iface.get_description = [](ggml_backend_dev_t) { return "a test double"; };
    device.iface.get_memory = [](ggml_backend_dev_t, size_t* free, size_t* total) {
        const std::string given = variable("DOUBLE_MEMORY_MIB");
        *free = *total = (given.empty() ? 8192 : std::stoul(given)) << 20;
    };
    device.iface.get_type = [](ggml_backend_dev_t) { return GGML_BACKEND_DEVICE_TYPE_GPU; };
    device.iface.get_props = [](ggml_backend_dev_t self, ggml_backend_dev_props* props) {
        *props = {};
        props->name = ggml_backend_dev_name(self);
        props->description = ggml_backend_dev_description(self);
        props->type = ggml_backend_dev_type(self);
        ggml_backend_dev_memory(self, &props->memory_free, &props->memory_total);
    };
    device.iface.init_backend = init_backend;
    device.iface.get_buffer_type = buffer_type;
    // Without attention over a list of rows, the KV length follows the pool's highest used cell.
    device.iface.supports_op = [](ggml_backend_dev_t, const ggml_tensor* op) {
        return op->op != GGML_OP_FLASH_ATTN_EXT || op->src[5] == nullptr;
    };
    device.iface.supports_buft = [](ggml_backend_dev_t self, ggml_backend_buffer_type_t type) {
        return type->device == self;
    };
    return &device;
}

}  // namespace

extern "C" ggml_backend_reg_t ggml_backend_init() {
    static ggml_backend_reg registry{GGML_BACKEND_API_VERSION, {}, nullptr};
    registry.iface.get_name = [](ggml_backend_reg_t) { return REGISTRY; };
    registry.iface.get_device_count = [](ggml_backend_reg_t) -> size_t { return has_fault("absent") ? 0 : 1; };
    registry.iface.get_device = only_device;
    return &registry;
}
