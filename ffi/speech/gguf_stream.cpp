#include "gguf_stream.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <stdexcept>

#include "ggml-cpp.h"

namespace {

// Bytes that are made here, and then a range of the file.
struct Piece {
    std::string bytes;
    size_t offset = 0;
    size_t length = 0;

    void put(int32_t value) { bytes.append(reinterpret_cast<const char*>(&value), sizeof(value)); }
};

struct Stream {
    std::ifstream file;
    std::deque<Piece> pieces;
    size_t position = 0;
    bool exhausted = false;

    size_t read(char* out, size_t wanted) {
        size_t done = 0;
        while (done < wanted && !pieces.empty()) {
            const Piece& piece = pieces.front();
            const bool made = position < piece.bytes.size();
            const size_t count = std::min(wanted - done, piece.bytes.size() + (made ? 0 : piece.length) - position);
            if (made) {
                std::memcpy(out + done, piece.bytes.data() + position, count);
            } else {
                file.seekg(piece.offset + position - piece.bytes.size()).read(out + done, count);
            }
            done += count;
            position += count;
            if (position < piece.bytes.size() + piece.length) continue;
            pieces.pop_front();
            position = 0;
        }
        exhausted = done < wanted;
        return done;
    }
};

std::deque<Piece> pieces_of(const gguf_context* gguf, ggml_context* tensors) {
    const auto stored = [&](const char* name) {
        const int64_t index = gguf_find_tensor(gguf, name);
        if (index < 0) throw std::runtime_error(std::string("it has no tensor ") + name);
        return Piece{"", gguf_get_data_offset(gguf) + gguf_get_tensor_offset(gguf, index),
                     gguf_get_tensor_size(gguf, index)};
    };
    const auto number = [&](const std::string& key) {
        const int64_t index = gguf_find_key(gguf, key.c_str());
        if (index < 0) throw std::runtime_error("it has no " + key);
        return gguf_get_val_u32(gguf, index);
    };

    Piece head = stored("mel_filters");
    head.put(GGML_FILE_MAGIC);
    for (const char* key :
         {"vocab_size", "encoder.context_length", "embedding_length", "encoder.head_count", "encoder.block_count",
          "context_length", "embedding_length", "head_count", "block_count", "mel_count"}) {
        head.put(number(std::string("whisper.") + key));
    }
    head.put(number("general.file_type"));
    head.put(number("whisper.mel_count"));
    head.put(ggml_get_tensor(tensors, "mel_filters")->ne[0]);
    std::deque<Piece> pieces{head, stored("vocabulary")};

    for (auto* tensor = ggml_get_first_tensor(tensors); tensor; tensor = ggml_get_next_tensor(tensors, tensor)) {
        const std::string name = tensor->name;
        if (name.rfind("encoder.", 0) != 0 && name.rfind("decoder.", 0) != 0) continue;
        Piece& piece = pieces.emplace_back(stored(tensor->name));
        piece.put(ggml_n_dims(tensor));
        piece.put(name.size());
        piece.put(tensor->type);
        for (int axis = 0; axis < ggml_n_dims(tensor); ++axis) piece.put(tensor->ne[axis]);
        piece.bytes += name;
    }
    return pieces;
}

}  // namespace

whisper_context* engine::load_whisper_gguf(const std::string& path, whisper_context_params params) {
    ggml_context* tensors = nullptr;
    const gguf_context_ptr gguf(gguf_init_from_file(path.c_str(), {true, &tensors}));
    if (!gguf) return nullptr;
    const ggml_context_ptr owned(tensors);
    Stream stream{std::ifstream(std::filesystem::u8path(path), std::ios::binary), pieces_of(gguf.get(), tensors)};
    whisper_model_loader loader{&stream,
                                [](void* self, void* out, size_t size) {
                                    return static_cast<Stream*>(self)->read(static_cast<char*>(out), size);
                                },
                                [](void* self) { return static_cast<Stream*>(self)->exhausted; }, [](void*) {}};
    return whisper_init_with_params(&loader, params);
}
