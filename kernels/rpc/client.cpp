// The hooks on the serving machine.
#include <mutex>
#include <string_view>
#include <unordered_map>

#include "ggml-backend-impl.h"
#include "hooks.h"

namespace engine::rpc {
namespace {

/** A smaller tensor is sent about as quickly as its digest. */
constexpr size_t LEAST_STORED_BYTES = 4096;

/** The answers of a node are forgotten when there are this many, which take about 30 MB. */
constexpr size_t MOST_ANSWERS = 1 << 14;

/**
 * A device's selection travels with each question and graph. ggml closes the connection whenever it holds nothing on
 * the node, so the node cannot be told just once.
 */
struct Selected {
    std::string selection;
    std::unordered_map<std::string, bool> answers;
};

std::mutex mutex;
std::map<ggml_backend_dev_t, Selected> selected;

bool select_kernels(ggml_backend_dev_t device, const Selection& selection) {
    const std::lock_guard lock(mutex);
    selected[device].selection = encoded(selection);
    return true;
}

/** The text is valid until this thread's next call, and is empty if the node lacks these hooks. */
const char* describe_device(ggml_backend_dev_t device) {
    static thread_local char description[DESCRIPTION_SIZE + 1];
    return send(device, encoded(Message::DESCRIBE), description, DESCRIPTION_SIZE) ? description : "";
}

}  // namespace

void* exported(const char* name) {
    const std::string_view wanted(name);
    if (wanted == "engine_select_kernels") return reinterpret_cast<void*>(SelectKernels(select_kernels));
    if (wanted == "engine_describe_device") return reinterpret_cast<void*>(describe_device);
    return wanted == "engine_configure_node" ? reinterpret_cast<void*>(configure_node) : nullptr;
}

bool supports_custom(ggml_backend_dev_t device, const ggml_tensor* node) {
    const std::lock_guard lock(mutex);
    const auto found = selected.find(device);
    if (found == selected.end()) return false;
    auto& [selection, answers] = found->second;
    if (answers.size() == MOST_ANSWERS) answers.clear();
    const auto [answer, is_new] = answers.try_emplace(encoded(Message::SUPPORTS, selection, Question::about(node)));
    if (is_new) send(device, answer->first, &answer->second, sizeof(bool));
    return answer->second;
}

void prepare_graph(ggml_backend_dev_t device, const ggml_cgraph* graph) {
    const std::lock_guard lock(mutex);
    const auto found = selected.find(device);
    if (found != selected.end()) send(device, encoded(Message::PREPARE, found->second.selection, HostData::of(graph)));
}

bool announce_weights(const ggml_tensor* tensor, const void* data, size_t size) {
    // All that is computed from prompts lies in buffers with another usage.
    const bool is_weight = tensor->buffer->usage == GGML_BACKEND_BUFFER_USAGE_WEIGHTS && size == ggml_nbytes(tensor);
    if (!is_weight || size < LEAST_STORED_BYTES) return false;
    return send(ggml_backend_buft_get_device(tensor->buffer->buft),
                encoded(Message::WEIGHTS, Digest::bytes_of(data, size)));
}

}  // namespace engine::rpc
