// llguidance, which compiles and follows grammars in Lark, and the JSON schemas inside them.
#pragma once

#include <future>
#include <list>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "llama.h"

namespace engine {

struct Llguidance;

// A place in a compiled grammar. A copy goes on by itself. A call that takes too much work throws std::length_error.
class Matcher {
  public:
    // Takes over `matcher`.
    Matcher(std::shared_ptr<const Llguidance> library, void* matcher);
    Matcher(const Matcher& other);
    Matcher(Matcher&&) = default;
    Matcher& operator=(Matcher&&) = default;

    bool allows(const std::vector<llama_token>& tokens);
    // Whether the text may end here.
    bool is_complete();
    // A bit for each token that may come next, valid until the next call.
    const uint32_t* mask();
    void accept(const std::vector<llama_token>& tokens);
    void take_back(size_t count);

  private:
    std::shared_ptr<const Llguidance> library_;
    std::unique_ptr<void, void (*)(void*)> matcher_;
};

using Compiled = std::shared_future<Matcher>;

inline bool is_ready(const Compiled& compiled) {
    return compiled.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

// Compiles the grammars of one model, each on a thread of its own, and keeps the latest. Any thread may call it.
class Guidance {
  public:
    // What a matcher reads: the model's tokens, or bytes, of which kEndOfBytes ends the text.
    enum class Unit { token, byte };
    static constexpr llama_token kEndOfBytes = 256;

    // `path` is that of llguidance's library.
    Guidance(const std::string& path, const llama_vocab* vocab);

    Compiled compile(const std::string& lark, Unit unit);

  private:
    struct Entry {
        std::string lark;
        Unit unit;
        Compiled compiled;
    };

    Matcher compile_now(const std::string& lark, Unit unit);
    void* tokenizer(Unit unit);

    std::shared_ptr<const Llguidance> library_;
    const llama_vocab* vocab_;
    std::once_flag tokenizer_made_[2];
    std::shared_ptr<void> tokenizers_[2];
    std::mutex mutex_;
    // The latest comes first. This is the last member, so that its threads end before the others are destroyed.
    std::list<Entry> entries_;
};

}  // namespace engine
