// The hooks on a node.
#include <sstream>
#include <utility>

#include "ggml-impl.h"
#include "hooks.h"

namespace engine::rpc {
namespace {

std::vector<std::string> device_descriptions;
uint64_t most_stored_bytes = UINT64_MAX;
CpuFunction cpu_function_of = [](const ggml_tensor*, const Selection&) -> ggml_custom_op_t { return nullptr; };

bool is_cpu(ggml_backend_t backend) {
    return ggml_backend_dev_type(ggml_backend_get_device(backend)) == GGML_BACKEND_DEVICE_TYPE_CPU;
}

}  // namespace

void configure_node(const char* descriptions, const char* folder, uint64_t most_bytes, CpuFunction cpu_function) {
    std::istringstream lines(descriptions);
    for (std::string line; std::getline(lines, line);) device_descriptions.push_back(line);
    most_stored_bytes = most_bytes;
    if (cpu_function) cpu_function_of = cpu_function;
    if (folder) WeightStore(folder, most_bytes).make_room(0);
}

Session::Session(const std::vector<ggml_backend_t>& backends, const char* folder, Digest::UpstreamHash upstream_hash)
    : upstream_hash(upstream_hash) {
    // The last server's selection is not this one's, which may know nothing of our kernels.
    for (ggml_backend_t backend : backends)
        select(devices.emplace_back(Device{backend, {}, {}, {}}), encoded(Selection{}));
    if (folder) store.emplace(folder, most_stored_bytes);
}

bool Session::receive(const std::vector<uint8_t>& message, std::string& reply) {
    try {
        Reader reader(message.data(), message.size());
        reply = answer(reader);
        return true;
    } catch (const std::exception& error) {
        GGML_LOG_ERROR("the server sent a malformed message: %s\n", error.what());
        return false;
    }
}

std::string Session::answer(Reader& reader) {
    const auto index = reader.read<uint32_t>();
    Device& device = devices.at(index);
    switch (reader.read<Message>()) {
        case Message::DESCRIBE: {
            std::string description = index < device_descriptions.size() ? device_descriptions[index] : "";
            description.resize(DESCRIPTION_SIZE);
            return description;
        }
        case Message::SUPPORTS:
            select(device, reader.read<std::string>());
            return encoded(supports(device, reader.read<Question>()));
        case Message::PREPARE:
            select(device, reader.read<std::string>());
            device.prepared = reader.read<HostData>();
            return {};
        case Message::WEIGHTS:
            announced = Digest(reader.read<Digest::Bytes>());
            return {};
    }
    throw std::runtime_error("its kind is unknown");
}

void Session::select(Device& device, const std::string& bytes) {
    if (bytes == device.selection_bytes) return;
    const auto selection = Reader(bytes.data(), bytes.size()).read<Selection>();
    finish();
    const ggml_backend_dev_t handle = ggml_backend_get_device(device.backend);
    if (const SelectKernels select_kernels = kernel_selector(handle)) select_kernels(handle, selection);
    device.selection = selection;
    device.selection_bytes = bytes;
}

bool Session::supports(const Device& device, const Question& question) {
    const AskedOperation asked(question);
    const ggml_tensor* node = &asked.node;
    // The CPU's backend claims every custom operation, since it only calls the function in it.
    if (is_cpu(device.backend)) return cpu_function_of(node, device.selection) != nullptr;
    return kernel_selector(ggml_backend_get_device(device.backend)) && ggml_backend_supports_op(device.backend, node);
}

ggml_status Session::compute(uint32_t index, ggml_cgraph* graph) {
    finish();
    Device& device = devices[index];
    if (!device.prepared) return ggml_backend_graph_compute_async(device.backend, graph);
    bound = *std::exchange(device.prepared, {});
    try {
        bound.bind(graph, [&](const ggml_tensor* node) { return cpu_function_of(node, device.selection); });
    } catch (const std::out_of_range&) {
        return GGML_STATUS_FAILED;
    }
    if (!is_cpu(device.backend)) return ggml_backend_graph_compute_async(device.backend, graph);
    // A GPU computes while the node goes on answering, and the CPU must too. The server asks about the operations of a
    // prompt's next chunk before it starts that on an earlier node, so otherwise the two chunks could not overlap.
    running = std::async(std::launch::async, ggml_backend_graph_compute, device.backend, graph);
    return GGML_STATUS_SUCCESS;
}

void Session::finish() {
    if (running.valid() && running.get() != GGML_STATUS_SUCCESS) GGML_ABORT("the CPU failed to compute a graph");
}

bool Session::find_weights(uint64_t hash, std::vector<uint8_t>& data) {
    const Digest digest = std::exchange(announced, {}).value_or(Digest(hash, upstream_hash));
    const bool found = store && store->read(digest, data);
    missed = found ? std::nullopt : std::optional(digest);
    return found;
}

void Session::keep_weights(const void* data, size_t size) {
    if (store && missed) store->write(*std::exchange(missed, {}), data, size);
}

}  // namespace engine::rpc
