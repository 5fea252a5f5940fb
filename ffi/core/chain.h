#pragma once

#include <memory>
#include <string>
#include <vector>

#include "adjustments.h"
#include "grammar.h"

namespace engine {

// llama.cpp's samplers in the order that a request gives, less those that its options turn off, and then the draw.
class Chain {
  public:
    Chain(const llama_vocab* vocab, const Options& options);

    // Whether the penalties come first, and so can be written into the logits before any selection.
    bool starts_with_penalties() const { return starts_with_penalties_; }
    // How many of the highest logits can matter; 0 is all.
    int32_t survivors() const { return survivors_; }

    void accept(llama_token token);
    // Narrows the candidates and selects one.
    void draw(llama_token_data_array& candidates, const Adjustments& adjustments, uint32_t seed);

  private:
    void add(const std::string& name, const llama_vocab* vocab, const Options& options);

    // Two kinds of stage hold no llama.cpp sampler. We apply the penalties ourselves, and XTC is made anew for each
    // draw, with that draw's seed.
    struct Link {
        std::string name;
        SamplerHandle sampler;
    };

    std::vector<Link> links_;
    SamplerHandle mirostat_{nullptr, llama_sampler_free};
    float temperature_;
    float xtc_probability_;
    float xtc_threshold_;
    size_t min_keep_;
    bool starts_with_penalties_ = false;
    int32_t survivors_ = 0;
};

}  // namespace engine
