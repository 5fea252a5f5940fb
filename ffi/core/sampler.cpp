#include "sampler.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core.h"
#include "model.h"

using namespace engine;

namespace {

// Past this many survivors the scan's heap is slower than llama.cpp's sort of the whole vocabulary.
constexpr int32_t kLargestScan = 1024;

// After a grammar rejects a pick, it first sees the survivors and this many more, and only then the whole vocabulary.
constexpr int32_t kSpareCandidates = 64;

int32_t bits_of(float value) {
    int32_t bits;
    std::memcpy(&bits, &value, sizeof(bits));
    return bits;
}

// The first draw uses the seed itself, as llama.cpp's sampler does. Later ones get seeds that are far apart.
uint32_t seed_of_draw(uint32_t seed, uint32_t draw) {
    uint64_t mixed = (static_cast<uint64_t>(seed) << 32 | draw) * 0x9E3779B97F4A7C15ull;
    mixed = (mixed ^ mixed >> 31) * 0xBF58476D1CE4E5B9ull;
    const auto result = draw == 0 ? seed : static_cast<uint32_t>(mixed >> 32);
    return result == LLAMA_DEFAULT_SEED ? 0 : result;
}

}  // namespace

Sampler::Sampler(Model& model, const Options& options)
    : vocab_(model.vocab()),
      vocabulary_size_(llama_vocab_n_tokens(vocab_)),
      alternatives_(options.number("logprobs", -1)),
      seed_(options.number("seed")),
      lazy_(options.number("grammar_lazy")),
      reports_drawn_(options.number("logprobs_after_sampling")),
      forced_(Options::integers(options.text("forced"))),
      adjustments_(vocab_, options),
      reasoning_(vocab_, options),
      grammar_(compile_grammar(model, options)),
      chain_(vocab_, options) {}

void Sampler::accept_prompt(llama_token token) {
    adjustments_.accept(token);
    chain_.accept(token);
}

void Sampler::accept_generated(llama_token token) {
    const bool awake = grammar_awake();
    // Under a grammar for the whole reply, a quote outside reasoning begins the answer, whose tags are only text.
    if (awake && !lazy_ && !reasoning_.inside() && text_of(vocab_, token).find('"') != std::string::npos) {
        reasoning_ = Reasoning(vocab_, Options(""));
    }
    const Reasoning::Tokens* end_marker = reasoning_.accept(token);
    if (awake) {
        grammar_->accept(token);
    } else if (grammar_ && end_marker != nullptr) {
        // In some templates the marker that ends reasoning also opens a tool call.
        for (const llama_token each : *end_marker) grammar_->accept(each);
    }
    accept_prompt(token);
    ++generated_;
}

std::vector<int32_t> Sampler::sample(const std::vector<float*>& rows, const int32_t* draft) noexcept {
    std::vector<int32_t> out{0};
    try {
        for (size_t row = 0; row < rows.size(); ++row) {
            adjustments_.apply(rows[row], chain_.starts_with_penalties());
            const llama_token token = pick(rows[row]);
            adjustments_.undo(rows[row]);
            ++out[0];
            out.push_back(token);
            if (alternatives_ >= 0) reports_drawn_ ? append_drawn(token, out) : append_logprobs(rows[row], token, out);
            if (forced_.empty() && llama_vocab_is_eog(vocab_, token)) break;
            accept_generated(token);
            if (row + 1 < rows.size() && token != draft[row]) break;
        }
        return out;
    } catch (const BrokenLogits&) {
        return {kBrokenLogits};
    } catch (const std::length_error&) {
        return {kAmbiguousGrammar};
    } catch (const std::exception&) {
        return {kNoTokenAllowed};
    }
}

llama_token Sampler::pick(const float* logits) {
    drawn_.size = 0;
    if (generated_ < forced_.size()) return forced_[generated_];
    if (const auto forced = reasoning_.forced()) return *forced;

    const bool scans = chain_.survivors() > 0 && chain_.survivors() <= kLargestScan;
    if (scans) {
        select_top(logits, vocabulary_size_, chain_.survivors(), candidates_);
    } else {
        select_all(logits, vocabulary_size_, candidates_);
    }
    const llama_token token = draw(scans, 0);
    if (!grammar_awake() || grammar_->allows(token)) return token;

    // Checking one token is cheap and usually enough. If not, the best few often hold all that the samplers will keep.
    if (scans) {
        select_top(logits, vocabulary_size_, chain_.survivors() + kSpareCandidates, candidates_);
        grammar_->narrow(candidates_);
        if (candidates_.size() >= static_cast<size_t>(chain_.survivors())) return draw(true, 1);
    }
    select_all(logits, vocabulary_size_, candidates_);
    grammar_->narrow(candidates_);
    return draw(false, 1);
}

llama_token Sampler::draw(bool sorted, uint32_t attempt) {
    const auto banned = [](const llama_token_data& candidate) { return candidate.logit == -INFINITY; };
    candidates_.erase(std::remove_if(candidates_.begin(), candidates_.end(), banned), candidates_.end());
    if (candidates_.empty()) throw std::runtime_error("no token is allowed");
    drawn_.size = 0;
    if (candidates_.size() == 1) return candidates_[0].id;

    drawn_ = {candidates_.data(), candidates_.size(), -1, sorted};
    chain_.draw(drawn_, adjustments_, seed_of_draw(seed_, 2 * generated_ + attempt));
    return drawn_.data[drawn_.selected].id;
}

void Sampler::append_logprobs(const float* logits, llama_token token, std::vector<int32_t>& out) {
    select_top(logits, vocabulary_size_, std::max(alternatives_, 1), candidates_);
    const float normalizer = log_normalizer(logits, vocabulary_size_, candidates_.at(0).logit);
    candidates_.resize(std::min<size_t>(alternatives_, candidates_.size()));
    out.push_back(bits_of(logits[token] - normalizer));
    out.push_back(candidates_.size());
    for (const auto& candidate : candidates_)
        out.insert(out.end(), {candidate.id, bits_of(candidate.logit - normalizer)});
}

void Sampler::append_drawn(llama_token token, std::vector<int32_t>& out) {
    Candidates left{{token, 0, 1}};
    if (drawn_.size > 0) left.assign(drawn_.data, drawn_.data + drawn_.size);
    out.push_back(bits_of(std::log(left[drawn_.size > 0 ? drawn_.selected : 0].p)));
    left.erase(std::remove_if(left.begin(), left.end(), [](const auto& each) { return each.p == 0; }), left.end());
    const auto end = left.begin() + std::min<size_t>(alternatives_, left.size());
    std::partial_sort(left.begin(), end, left.end(), [](const auto& a, const auto& b) { return a.p > b.p; });
    out.push_back(end - left.begin());
    for (auto each = left.begin(); each < end; ++each) out.insert(out.end(), {each->id, bits_of(std::log(each->p))});
}

int32_t engine_sampler_create(Model* model, const char* options, const int32_t* tokens, int32_t count,
                              int32_t generated) {
    return guarded([&] {
        auto sampler = std::make_unique<Sampler>(*model, Options(options));
        for (int32_t index = 0; index < count - generated; ++index) sampler->accept_prompt(tokens[index]);
        for (int32_t index = count - generated; index < count; ++index) sampler->accept_generated(tokens[index]);
        reply_pointer(sampler.release());
    });
}

void engine_sampler_free(Sampler* sampler) { delete sampler; }

int32_t engine_sampler_sample(Sampler* sampler, float* logits) {
    return guarded([&] { reply(sampler->sample({logits}, nullptr)); });
}
