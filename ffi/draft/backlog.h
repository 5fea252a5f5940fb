#pragma once

#include <vector>

#include "common.h"
#include "core/context.h"

namespace engine {

// Decoded tokens that an MTP head or DFlash has yet to see. On a GPU the smallest pass costs a fifth of a step, so a
// drafter that is not asked takes many tokens in one.
class Backlog {
  public:
    struct Row {
        int32_t slot;
        llama_pos position;
        // LLAMA_TOKEN_NULL for DFlash, which reads the state alone.
        llama_token token;
        // What the drafter reads of the target, as floats.
        std::vector<uint8_t> state;
    };

    explicit Backlog(Context& context) : context_(context), batch_(context.llama.get()) {}

    bool has(int32_t slot) const;
    void add(Row row);
    // Computes every row.
    void settle();

  private:
    Context& context_;
    common_batch batch_;
    std::vector<Row> rows_;
};

}  // namespace engine
