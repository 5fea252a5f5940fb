#include "core.h"
#include "model.h"

using namespace engine;

namespace {

// As in TokenFlag of src/common/inference/vocabulary.ts.
constexpr uint8_t kControl = 1;
constexpr uint8_t kEnd = 2;
constexpr uint8_t kUserDefined = 4;

void append_piece(std::string& bytes, const llama_vocab* vocab, llama_token token) {
    const size_t start = bytes.size();
    const int32_t length = -llama_token_to_piece(vocab, token, nullptr, 0, 0, true);
    bytes.resize(start + length);
    if (length > 0) llama_token_to_piece(vocab, token, &bytes[start], length, 0, true);
}

}  // namespace

int32_t engine_vocabulary(Model* model) {
    return guarded([&] {
        const llama_vocab* vocab = model->vocab();
        std::vector<uint32_t> offsets{0};
        std::vector<uint8_t> flags;
        std::string bytes;
        for (llama_token token = 0; token < llama_vocab_n_tokens(vocab); ++token) {
            append_piece(bytes, vocab, token);
            offsets.push_back(bytes.size());
            const auto attributes = llama_vocab_get_attr(vocab, token);
            const bool hidden = attributes & (LLAMA_TOKEN_ATTR_CONTROL | LLAMA_TOKEN_ATTR_UNKNOWN);
            flags.push_back((hidden ? kControl : 0) | (llama_vocab_is_eog(vocab, token) ? kEnd : 0) |
                            (attributes & LLAMA_TOKEN_ATTR_USER_DEFINED ? kUserDefined : 0));
        }
        reply(offsets);
        reply(flags);
        reply(bytes);
    });
}
