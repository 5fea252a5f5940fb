#include <pthread.h>

#include <future>
#include <map>
#include <system_error>

#include "core.h"
#include "model.h"
#include "regex.h"
#include "shared/system.h"

using namespace engine;

namespace {

// std::regex uses stack for each character of a match. This is twice the most that was measured.
constexpr size_t kStackPerByte = 2048;
// A text of at most this many bytes can be tokenized on any thread's own stack.
constexpr int32_t kShortText = 256;

std::vector<size_t> split_linearly(const std::u32string& text, const std::u32string& source,
                                   const std::vector<size_t>& pieces) {
    thread_local std::map<std::u32string, Regex> compiled;
    try {
        return split(compiled.try_emplace(source, source).first->second, text, pieces);
    } catch (const std::invalid_argument&) {
        return {};
    }
}

// Installs our linear-time splitter, and returns whether that worked. Only a llama.cpp with our patch has the hook.
bool splits_linearly() {
    static const auto hook = static_cast<decltype(&split_linearly)*>(find_in_llama("llama_regex_split_hook"));
    static const bool hooked = hook != nullptr && (*hook = split_linearly);
    return hooked;
}

std::vector<llama_token> tokenize(const llama_vocab* vocab, const char* text, int32_t length, bool parse_special) {
    std::vector<llama_token> tokens(length + 8);
    const auto fill = [&] {
        return llama_tokenize(vocab, text, length, tokens.data(), tokens.size(), false, parse_special);
    };
    int32_t count = fill();
    if (count < 0) {
        tokens.resize(-static_cast<int64_t>(count));
        count = fill();
    }
    tokens.resize(count);
    return tokens;
}

// Runs `task` to its end on a stack of `bytes`, of which only the pages that it touches take memory.
void run_with_stack(size_t bytes, std::packaged_task<void()> task) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, bytes);
    auto done = task.get_future();
    const auto body = [](void* given) -> void* { return (*static_cast<decltype(task)*>(given))(), nullptr; };
    pthread_t thread;
    const int error = pthread_create(&thread, &attributes, body, &task);
    pthread_attr_destroy(&attributes);
    if (error != 0) throw std::system_error(error, std::generic_category(), "the text is too long for this runtime");
    pthread_join(thread, nullptr);
    done.get();
}

}  // namespace

int32_t engine_tokenize(Model* model, const char* text, int32_t length, int32_t parse_special) {
    return guarded([&] {
        std::vector<llama_token> tokens;
        const auto work = [&] { tokens = tokenize(model->vocab(), text, length, parse_special); };
        if (splits_linearly() || length <= kShortText) {
            work();
        } else {
            run_with_stack((1 << 20) + kStackPerByte * length, std::packaged_task<void()>(work));
        }
        reply(tokens);
    });
}
