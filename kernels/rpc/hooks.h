// What patch 0031 calls in ggml's RPC backend, on the serving machine and on a node.
#pragma once

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "ggml-backend.h"
#include "host-data.h"
#include "question.h"
#include "weight-store.h"

namespace engine::rpc {

/** The functions that the bridge asks the backend for. Null for any other name. */
void* exported(const char* name);

/**
 * Sends a message about a device to its node, and waits for `reply` if there is one. Returns false, and sends nothing,
 * if the node lacks these hooks. The patch defines it.
 */
bool send(ggml_backend_dev_t device, const std::string& message, void* reply = nullptr, size_t reply_size = 0);

/** Whether a node's device has a kernel of ours for a custom operation. */
bool supports_custom(ggml_backend_dev_t device, const ggml_tensor* node);

/** Sends what a graph needs besides its tensors. Call it each time before the graph is computed. */
void prepare_graph(ggml_backend_dev_t device, const ggml_cgraph* graph);

/** Before an upload that a node may have on its disk, tells it the bytes' digest. False for any other upload. */
bool announce_weights(const ggml_tensor* tensor, const void* data, size_t size);

/** What a node keeps for the server that is connected to it. */
class Session {
  public:
    /** `folder` is that of the stored weights, and may be null. */
    Session(const std::vector<ggml_backend_t>& backends, const char* folder, Digest::UpstreamHash upstream_hash);

    /** Takes what `send` has sent. An empty `reply` is not to be sent. Returns false if the message is malformed. */
    bool receive(const std::vector<uint8_t>& message, std::string& reply);

    /** Starts to compute a graph, which must live until `finish`. */
    ggml_status compute(uint32_t device, ggml_cgraph* graph);

    /** Waits for the graph that the CPU is computing, if any. */
    void finish();

    /** Reads the weights that were announced last. If none were, `hash` is upstream's name for them. */
    bool find_weights(uint64_t hash, std::vector<uint8_t>& data);

    /** Stores the weights that `find_weights` has just missed. */
    void keep_weights(const void* data, size_t size);

  private:
    struct Device {
        ggml_backend_t backend;
        /** The selection of kernels in use, and the bytes in which it was sent. */
        Selection selection;
        std::string selection_bytes;
        /** For the next graph, if the server has prepared one. */
        std::optional<HostData> prepared;
    };

    std::vector<Device> devices;
    const Digest::UpstreamHash upstream_hash;
    std::optional<WeightStore> store;
    std::optional<Digest> announced, missed;
    /** What the running graph reads. */
    HostData bound;
    std::future<ggml_status> running;

    std::string answer(Reader& reader);
    void select(Device& device, const std::string& selection);
    static bool supports(const Device& device, const Question& question);
};

/** The type of libllama's `engine_cpu_function`, to which this backend cannot link. */
using CpuFunction = ggml_custom_op_t (*)(const ggml_tensor* node, const Selection& selection);

/**
 * Tells a node what to say of its devices, in a line for each, and how many bytes of weights `folder` may hold. If it
 * holds more, the excess is deleted. `folder` may be null.
 */
void configure_node(const char* descriptions, const char* folder, uint64_t most_bytes, CpuFunction cpu_function);

}  // namespace engine::rpc
