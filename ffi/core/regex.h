// The regular expressions of llama.cpp's pre-tokenizers, matched in linear time and with no recursion on the text.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace engine {

// An expression as instructions for a backtracking matcher. It knows classes, groups, alternatives, greedy
// quantifiers, lookahead and `$`, with the meaning that std::regex gives them.
struct Regex {
    struct Characters {
        std::vector<std::pair<char32_t, char32_t>> ranges;
        bool negated = false;

        bool has(char32_t character) const;
    };

    enum class Kind {
        character,  // Takes one of `classes[index]`.
        branch,     // Goes on, and to `skip` if that fails.
        loop,       // A branch that the text can bring round many times, numbered by `index`.
        jump,
        ahead,  // Goes to `skip` if what follows, up to its `accept`, matches here.
        not_ahead,
        end_of_text,
        accept,
    };

    struct Instruction {
        Kind kind;
        // Relative, so that a quantifier can copy a run of instructions.
        int32_t skip = 0;
        uint32_t index = 0;
    };

    // Throws std::invalid_argument on any other syntax.
    explicit Regex(const std::u32string& source);

    std::vector<Instruction> program;
    std::vector<Characters> classes;
    uint32_t loops = 0;
};

// Cuts each of the pieces that `text` consists of before and after every match. Both are given as lengths.
std::vector<size_t> split(const Regex& regex, const std::u32string& text, const std::vector<size_t>& pieces);

}  // namespace engine
