// llama.cpp passes its parameters in structures that change from one version to the next. This lets the built-in core
// serve a runtime of another version, given where `engine runtime add` found each field in that one's headers.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

#include "options.h"

namespace engine {

template <typename Params>
class Parameters {
  public:
    // The caller fills these in. A field that the library lacks starts at zero, and is never passed on.
    Params ours{};

    // The option `fields` lists our offset, the library's offset and the size of each field, and is absent if the
    // layouts are the same. The option `bytes` lists the offset and value of each flag that only the library has.
    Parameters(Params (*defaults)(), const Options& options)
        : fields_(Options::integers(options.text("fields"))), theirs_(as<Room()>(defaults)()) {
        if (fields_.empty()) fields_ = {0, 0, sizeof(Params)};
        for (size_t at = 0; at < fields_.size(); at += 3) {
            std::memcpy(our_bytes() + fields_[at], theirs_.bytes + fields_[at + 1], fields_[at + 2]);
        }
        const auto bytes = Options::integers(options.text("bytes"));
        for (size_t at = 0; at < bytes.size(); at += 2) theirs_.bytes[bytes[at]] = bytes[at + 1];
    }

    template <typename Result, typename First>
    Result* pass_to(Result* (*function)(First*, Params), First* first) {
        for (size_t at = 0; at < fields_.size(); at += 3) {
            std::memcpy(theirs_.bytes + fields_[at + 1], our_bytes() + fields_[at], fields_[at + 2]);
        }
        return as<Result*(First*, Room)>(function)(first, theirs_);
    }

  private:
    // On x86-64 a large structure travels in the caller's memory, so a function can be given a longer one than its own.
    struct alignas(8) Room {
        uint8_t bytes[1024];
    };

    // The cast goes through a volatile, so that the compiler does not optimize by the declared type.
    template <typename To, typename From>
    static To* as(From* function) {
        void (*volatile opaque)() = reinterpret_cast<void (*)()>(function);
        return reinterpret_cast<To*>(opaque);
    }

    uint8_t* our_bytes() { return reinterpret_cast<uint8_t*>(&ours); }

    std::vector<int32_t> fields_;
    Room theirs_;
};

}  // namespace engine
