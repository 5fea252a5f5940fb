#include <algorithm>
#include <optional>
#include <string_view>

#include "regex.h"

namespace engine {
namespace {

using Kind = Regex::Kind;

// Matches at any place in one text. Whether a loop leads to a match depends only on where in the text it stands, so
// that is worked out once for each place, which keeps the time for all places together linear.
class Matcher {
  public:
    Matcher(const Regex& regex, std::u32string_view text)
        : regex_(regex), text_(text), outcomes_(regex.loops * (text.size() + 1), Outcome::unknown) {}

    // The end of the match that begins at `position`. Only a lookahead, which needs no end, gives a `step`.
    std::optional<uint32_t> match(uint32_t position, uint32_t step = 0) {
        const bool looks_ahead = step > 0;
        const size_t floor = choices_.size();
        for (;;) {
            const auto& [kind, skip, index] = regex_.program[step];
            const Outcome known = kind == Kind::loop ? outcome(step, position) : Outcome::unknown;
            if (kind == Kind::accept || known == Outcome::matches) {
                for (size_t at = floor; looks_ahead && at < choices_.size(); ++at)
                    record(choices_[at], Outcome::matches);
                choices_.resize(floor);
                return position;
            }
            bool holds = known != Outcome::fails;
            int32_t stride = 1;
            if (kind == Kind::character) {
                holds = position < text_.size() && regex_.classes[index].has(text_[position++]);
            } else if (kind == Kind::end_of_text) {
                holds = position == text_.size();
            } else if (kind == Kind::jump) {
                stride = skip;
            } else if (kind == Kind::ahead || kind == Kind::not_ahead) {
                holds = match(position, step + 1).has_value() == (kind == Kind::ahead);
                stride = skip;
            } else if (holds) {
                choices_.push_back({position, step, false});
            }
            step += stride;
            if (!holds && !go_back(floor, position, step)) return std::nullopt;
        }
    }

  private:
    enum class Outcome : uint8_t { unknown, fails, matches };

    // A branch or a loop on the way to where the matcher stands.
    struct Choice {
        uint32_t position;
        uint32_t step : 31;
        uint32_t skipped : 1;
    };

    // Takes the other way at the latest choice that still has one.
    bool go_back(size_t floor, uint32_t& position, uint32_t& step) {
        for (; choices_.size() > floor && choices_.back().skipped; choices_.pop_back()) {
            record(choices_.back(), Outcome::fails);
        }
        if (choices_.size() == floor) return false;
        Choice& choice = choices_.back();
        choice.skipped = true;
        position = choice.position;
        step = choice.step + regex_.program[choice.step].skip;
        return true;
    }

    void record(const Choice& choice, Outcome found) {
        if (regex_.program[choice.step].kind == Kind::loop) outcome(choice.step, choice.position) = found;
    }

    Outcome& outcome(uint32_t step, size_t position) {
        return outcomes_[position * regex_.loops + regex_.program[step].index];
    }

    const Regex& regex_;
    std::u32string_view text_;
    std::vector<Outcome> outcomes_;
    std::vector<Choice> choices_;
};

}  // namespace

bool Regex::Characters::has(char32_t character) const {
    const auto holds = [&](const auto& range) { return range.first <= character && character <= range.second; };
    return std::any_of(ranges.begin(), ranges.end(), holds) != negated;
}

std::vector<size_t> split(const Regex& regex, const std::u32string& text, const std::vector<size_t>& pieces) {
    std::vector<size_t> lengths;
    std::u32string_view rest = text;
    for (const size_t size : pieces) {
        Matcher matcher(regex, rest.substr(0, size));
        rest.remove_prefix(size);
        size_t cut = 0;
        const auto cut_at = [&](size_t position) {
            if (position > cut) lengths.push_back(position - cut);
            cut = position;
        };
        for (size_t start = 0; start < size; start = std::max(start + 1, cut)) {
            if (const auto end = matcher.match(start)) {
                cut_at(start);
                cut_at(*end);
            }
        }
        cut_at(size);
    }
    return lengths;
}

}  // namespace engine
