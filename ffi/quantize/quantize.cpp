#include "quantize.h"

#include <llama.h>

#include <stdexcept>

#include "job.h"

int32_t engine_quantize(const char* source, const char* output, int32_t file_type, const char* imatrix,
                        int32_t threads) {
    return engine::guarded([&] {
        engine::LogCapture log;
        const engine::Importance importance = engine::read_importance(imatrix);
        std::vector<llama_model_imatrix_data> entries;
        for (const auto& [name, values] : importance) entries.push_back({name.c_str(), values.data(), values.size()});
        entries.push_back({});

        llama_model_quantize_params parameters = llama_model_quantize_default_params();
        parameters.ftype = static_cast<llama_ftype>(file_type);
        parameters.nthread = threads;
        parameters.allow_requantize = true;
        parameters.imatrix = importance.empty() ? nullptr : entries.data();
        parameters.max_buf_size = engine::SLAB_BYTES;
        if (llama_model_quantize(source, output, &parameters) == 0) return;
        // All that llama.cpp says of a failed write is the name of the stream's exception.
        const bool unwritten = log.cause.find("iostream error") != std::string::npos;
        throw std::runtime_error(unwritten ? "the file cannot be written: check its folder's free space and permissions"
                                           : log.cause);
    });
}
