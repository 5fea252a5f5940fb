#include <ggml-cpp.h>
#include <llama-cpp.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "job.h"
#include "quantize.h"
#include "rows.h"
#include "shared/system.h"

namespace {

struct SourceTensor {
    ggml_tensor shape;
    const char* shard;
    size_t offset;
};

struct Plan {
    gguf_context_ptr header{gguf_init_empty()};
    std::vector<SourceTensor> tensors;
};

void copy_metadata(gguf_context* from, gguf_context* to) {
    for (const char* key : {"split.no", "split.count", "split.tensors.count", "general.alignment"}) {
        gguf_remove_key(from, key);
    }
    gguf_set_kv(to, from);
    gguf_set_val_u32(to, "general.quantization_version", GGML_QNT_VERSION);
    gguf_set_val_u32(to, "general.file_type", LLAMA_FTYPE_MOSTLY_Q4_0);
    gguf_set_val_i32(to, "onebit.hadamard_q4_0", engine::HADAMARD_BLOCK);
}

Plan make_plan(const char* shards, const int32_t* types) {
    Plan plan;
    for (const char* shard = shards; *shard; shard += std::strlen(shard) + 1) {
        ggml_context* shapes = nullptr;
        const gguf_context_ptr file(gguf_init_from_file(shard, {true, &shapes}));
        const ggml_context_ptr owned_shapes(shapes);
        if (!file) throw std::runtime_error(std::string(shard) + " has a header that llama.cpp cannot read");
        if (shard == shards) copy_metadata(file.get(), plan.header.get());
        for (int64_t index = 0; index < gguf_get_n_tensors(file.get()); index++) {
            const ggml_tensor* tensor = ggml_get_tensor(shapes, gguf_get_tensor_name(file.get(), index));
            const size_t offset = gguf_get_data_offset(file.get()) + gguf_get_tensor_offset(file.get(), index);
            plan.tensors.push_back({*tensor, shard, offset});
            gguf_add_tensor(plan.header.get(), tensor);
            gguf_set_tensor_type(plan.header.get(), tensor->name, static_cast<ggml_type>(*types++));
        }
    }
    return plan;
}

// Leaves a sparse file of the final size.
void write_header(const gguf_context* header, const char* output) {
    if (!gguf_write_to_file(header, output, true)) throw std::runtime_error(std::strerror(errno));
    const int64_t last = gguf_get_n_tensors(header) - 1;
    const size_t data = gguf_get_tensor_offset(header, last) + gguf_get_tensor_size(header, last);
    std::filesystem::resize_file(output, gguf_get_meta_size(header) + GGML_PAD(data, gguf_get_alignment(header)));
}

// Building the graph needs no weights, and llama.cpp refuses one that would miss a rotation.
bool can_run(const char* path, const char* cpu_library) {
    ggml_backend_load(engine::name_for_ggml(cpu_library).c_str());
    llama_model_params model_parameters = llama_model_default_params();
    model_parameters.no_alloc = true;
    model_parameters.load_mode = LLAMA_LOAD_MODE_NONE;
    const llama_model_ptr model(llama_model_load_from_file(path, model_parameters));
    return model && llama_context_ptr(llama_init_from_model(model.get(), llama_context_default_params()));
}

std::vector<float> expert_importance(const engine::Importance& importance, const ggml_tensor& shape, int64_t expert) {
    const auto entry = importance.find(shape.name);
    if (entry == importance.end()) return {};
    if (static_cast<int64_t>(entry->second.size()) != shape.ne[0] * shape.ne[2] * shape.ne[3]) {
        throw std::runtime_error(std::string("the importance matrix is another model's: it does not fit ") +
                                 shape.name);
    }
    const auto first = entry->second.begin() + expert * shape.ne[0];
    return {first, first + shape.ne[0]};
}

void write_tensor(const SourceTensor& source, ggml_type type, const engine::Importance& importance, int threads,
                  std::ostream& output) {
    const ggml_tensor& shape = source.shape;
    std::ifstream input(std::filesystem::u8path(source.shard), std::ios::binary);
    input.seekg(source.offset);
    const int64_t slab_rows = std::max<int64_t>(1, engine::SLAB_BYTES / (shape.ne[0] * sizeof(float)));
    for (int64_t expert = 0; expert < shape.ne[2] * shape.ne[3]; expert++) {
        const engine::RowConversion conversion{shape.type, type, shape.ne[0],
                                               expert_importance(importance, shape, expert)};
        for (int64_t row = 0; row < shape.ne[1]; row += slab_rows) {
            std::vector<char> rows(std::min(slab_rows, shape.ne[1] - row) * shape.nb[1]);
            if (!input.read(rows.data(), rows.size()) ||
                !ggml_validate_row_data(shape.type, rows.data(), rows.size())) {
                throw std::runtime_error(std::string(shape.name) + " is damaged: download the model again");
            }
            const std::vector<char> converted = conversion.convert(rows, threads);
            output.write(converted.data(), converted.size());
            if (!output.flush()) throw std::runtime_error(std::strerror(errno));
        }
    }
}

}  // namespace

int32_t engine_quantize_rotated(const char* shards, const char* output, const int32_t* types, const char* imatrix,
                                int32_t threads, const char* cpu_library) {
    return engine::guarded([&] {
        engine::LogCapture log;
        const engine::Importance importance = engine::read_importance(imatrix);
        const Plan plan = make_plan(shards, types);
        write_header(plan.header.get(), output);
        if (!can_run(output, cpu_library)) {
            throw std::runtime_error("the rotated file would not run (" + log.cause + "): leave out --hadamard");
        }

        std::fstream file(output, std::ios::in | std::ios::out | std::ios::binary);
        const size_t data = gguf_get_meta_size(plan.header.get());
        for (size_t index = 0; index < plan.tensors.size(); index++) {
            engine::report_progress(index, plan.tensors.size());
            file.seekp(data + gguf_get_tensor_offset(plan.header.get(), index));
            write_tensor(plan.tensors[index], static_cast<ggml_type>(types[index]), importance, threads, file);
        }
    });
}
