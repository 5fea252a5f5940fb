#include "chain.h"

#include <algorithm>

using namespace engine;

namespace {

// Below this a logit over the temperature could overflow, and the pick is greedy anyway.
constexpr float kLeastTemperature = 1e-5f;

// The tokens from which the first mirostat estimates its curve, as in its paper.
constexpr int32_t kMirostatTokens = 100;

// This is mixed into XTC's seed. Otherwise its random number would equal that of the draw that follows it.
constexpr uint32_t kXtcSeedMask = 0x5BD1E995;

// Makes the DRY sampler. In older versions of llama.cpp, its constructor also takes the trained context's size.
llama_sampler* dry_sampler(const llama_vocab* vocab, const Options& options) {
    const auto texts = options.all("dry_sequence_breakers");
    std::vector<const char*> breakers;
    for (const auto& text : texts) breakers.push_back(text.c_str());
    const int32_t window = options.number("dry_penalty_last_n");
    const auto make = [&](auto init, auto... context) {
        return init(vocab, context..., options.number("dry_multiplier"), options.number("dry_base"),
                    options.number("dry_allowed_length"), window, breakers.data(), breakers.size());
    };
    using Newer = llama_sampler* (*)(const llama_vocab*, float, float, int32_t, int32_t, const char**, size_t);
    using Older = llama_sampler* (*)(const llama_vocab*, int32_t, float, float, int32_t, int32_t, const char**, size_t);
    void (*volatile init)() = reinterpret_cast<void (*)()>(&llama_sampler_init_dry);
    const bool newer = std::is_same_v<decltype(&llama_sampler_init_dry), Newer> && !options.number("dry_takes_context");
    return newer ? make(reinterpret_cast<Newer>(init)) : make(reinterpret_cast<Older>(init), window);
}

}  // namespace

Chain::Chain(const llama_vocab* vocab, const Options& options)
    : temperature_(options.number("temperature") < kLeastTemperature ? 0 : options.number("temperature")),
      xtc_probability_(options.number("xtc_probability")),
      xtc_threshold_(options.number("xtc_threshold")),
      min_keep_(options.number("min_keep")) {
    if (const int version = options.number("mirostat")) {
        const uint32_t seed = options.number("seed");
        const float tau = options.number("mirostat_tau");
        const float eta = options.number("mirostat_eta");
        mirostat_.reset(version == 1
                            ? llama_sampler_init_mirostat(llama_vocab_n_tokens(vocab), seed, tau, eta, kMirostatTokens)
                            : llama_sampler_init_mirostat_v2(seed, tau, eta));
        links_.push_back({"temperature", {llama_sampler_init_temp(temperature_), llama_sampler_free}});
        survivors_ = temperature_ == 0;
        return;
    }

    for (const auto& name : options.all("samplers")) add(name, vocab, options);
    starts_with_penalties_ = !links_.empty() && links_.front().name == "penalties";
    if (starts_with_penalties_) links_.erase(links_.begin());
    if (!links_.empty() && links_.front().name == "top_k") survivors_ = options.number("top_k");

    // A greedy pick needs only the best token, unless a sampler before it can drop or demote that.
    const auto decisive = std::find_if(links_.begin(), links_.end(), [](const Link& link) {
        return link.name != "top_k" && link.name != "top_p" && link.name != "min_p" && link.name != "top_n_sigma";
    });
    const bool greedy = temperature_ == 0 && options.number("dynatemp_range") <= 0;
    if (greedy && decisive != links_.end() && decisive->name == "temperature") survivors_ = 1;
}

void Chain::add(const std::string& name, const llama_vocab* vocab, const Options& options) {
    const auto link = [&](llama_sampler* sampler) { links_.push_back({name, {sampler, llama_sampler_free}}); };
    const auto number = [&](const char* option) { return static_cast<float>(options.number(option)); };
    if (name == "penalties" || (name == "xtc" && xtc_probability_ > 0)) link(nullptr);
    if (name == "dry" && number("dry_multiplier") != 0) link(dry_sampler(vocab, options));
    if (name == "top_n_sigma" && number("top_n_sigma") > 0) link(llama_sampler_init_top_n_sigma(number("top_n_sigma")));
    if (name == "top_k" && number("top_k") > 0) link(llama_sampler_init_top_k(options.number("top_k")));
    if (name == "typ_p" && number("typical_p") < 1) link(llama_sampler_init_typical(number("typical_p"), min_keep_));
    if (name == "top_p") link(llama_sampler_init_top_p(number("top_p"), min_keep_));
    if (name == "min_p") link(llama_sampler_init_min_p(number("min_p"), min_keep_));
    if (name == "infill") link(llama_sampler_init_infill(vocab));
    if (name == "temperature") {
        link(llama_sampler_init_temp_ext(temperature_, number("dynatemp_range"), number("dynatemp_exponent")));
    }
}

void Chain::accept(llama_token token) {
    // A negative token stands for a cell of an image, which no sampler should see.
    if (token < 0) return;
    for (const auto& link : links_) {
        if (link.sampler) llama_sampler_accept(link.sampler.get(), token);
    }
}

void Chain::draw(llama_token_data_array& candidates, const Adjustments& adjustments, uint32_t seed) {
    const auto once = [&](llama_sampler* sampler) {
        llama_sampler_apply(SamplerHandle(sampler, llama_sampler_free).get(), &candidates);
    };
    for (const auto& link : links_) {
        if (link.sampler) {
            llama_sampler_apply(link.sampler.get(), &candidates);
        } else if (link.name == "xtc") {
            once(llama_sampler_init_xtc(xtc_probability_, xtc_threshold_, min_keep_, (seed ^ kXtcSeedMask) >> 1));
        } else {
            adjustments.penalize(candidates);
        }
    }
    if (mirostat_) return llama_sampler_apply(mirostat_.get(), &candidates);
    once(llama_sampler_init_dist(seed));
}
