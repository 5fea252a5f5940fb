#include "transfers.h"

#include <cstring>
#include <stdexcept>

#include "kernel-choice.h"

namespace engine {

void Transfers::read(const ExpertPart& part, int32_t expert, ggml_tensor* to, int32_t place,
                     std::function<void()> done) {
    readers.add([&part, expert, to, place, done = std::move(done)](char* room) {
        try {
            const size_t bytes = part.expert_bytes();
            ggml_tensor target = part.place_in(to, place);
            ggml_backend_tensor_set(&target, part.file->read(part.offset + expert * bytes, bytes, room), 0, bytes);
        } catch (const std::exception& error) {
            throw std::runtime_error("cannot read expert " + std::to_string(expert) + " of " + part.original->name +
                                     " from the model's file: " + error.what());
        }
        if (done) done();
    });
}

void Transfers::copy(const ExpertPart& part, const ggml_tensor* from, int32_t source, ggml_tensor* to, int32_t place) {
    ggml_tensor origin = part.place_in(from, source), target = part.place_in(to, place);
    if (const ggml_backend_dev_t gpu = gpu_of(to)) {
        ggml_backend_ptr& backend = backends[gpu];
        if (!backend) backend.reset(ggml_backend_dev_init(gpu, nullptr));
        ggml_backend_tensor_copy_async(backend.get(), backend.get(), &origin, &target);
    } else {
        // ggml cannot copy weights that the CPU has repacked, but an expert's bytes are the same in any place.
        readers.add([origin, target](char*) { std::memcpy(target.data, origin.data, ggml_nbytes(&origin)); });
    }
}

void Transfers::finish() {
    for (const auto& [gpu, backend] : backends) ggml_backend_synchronize(backend.get());
    readers.finish();
}

}  // namespace engine
