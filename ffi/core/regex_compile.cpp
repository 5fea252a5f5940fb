#include <cctype>
#include <stdexcept>
#include <string_view>

#include "regex.h"

namespace engine {
namespace {

using Kind = Regex::Kind;
using Code = std::vector<Regex::Instruction>;

constexpr int32_t kUnbounded = -1;

// Some instructions, and whether they can match without taking a character.
struct Fragment {
    Code code;
    bool may_be_empty = true;
};

int32_t length(const Code& code) { return static_cast<int32_t>(code.size()); }

void append(Code& code, const Code& more) { code.insert(code.end(), more.begin(), more.end()); }

void require(bool known) {
    if (!known) throw std::invalid_argument("unknown syntax in a regular expression");
}

class Compiler {
  public:
    Compiler(std::u32string_view source, std::vector<Regex::Characters>& classes) : rest_(source), classes_(classes) {}

    Code whole() {
        Code code = alternatives().code;
        require(rest_.empty());
        code.push_back({Kind::accept});
        return code;
    }

  private:
    Fragment alternatives() {
        const Fragment first = sequence();
        if (!take(U"|")) return first;
        const Fragment others = alternatives();
        Code code{{Kind::branch, length(first.code) + 2}};
        append(code, first.code);
        code.push_back({Kind::jump, length(others.code) + 1});
        append(code, others.code);
        return {code, first.may_be_empty || others.may_be_empty};
    }

    Fragment sequence() {
        Fragment all;
        while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
            const Fragment one = quantified(atom());
            append(all.code, one.code);
            all.may_be_empty &= one.may_be_empty;
        }
        return all;
    }

    Fragment atom() {
        if (take(U"$")) return {{{Kind::end_of_text}}};
        if (take(U"(?=")) return lookahead(Kind::ahead);
        if (take(U"(?!")) return lookahead(Kind::not_ahead);
        if (take(U"(?:") || take(U"(")) return group();
        require(std::u32string_view(U"^.*+?{").find(rest_[0]) == rest_.npos);
        classes_.push_back(take(U"[") ? bracketed() : single());
        return {{{Kind::character, 0, static_cast<uint32_t>(classes_.size() - 1)}}, false};
    }

    Fragment group() {
        const Fragment inside = alternatives();
        require(take(U")"));
        return inside;
    }

    Fragment lookahead(Kind kind) {
        const Code inside = group().code;
        Code code{{kind, length(inside) + 2}};
        append(code, inside);
        code.push_back({Kind::accept});
        return {code};
    }

    Fragment quantified(const Fragment& one) {
        if (take(U"?")) return repeated(one, 0, 1);
        if (take(U"*")) return repeated(one, 0, kUnbounded);
        if (take(U"+")) return repeated(one, 1, kUnbounded);
        if (!take(U"{")) return one;
        const int32_t least = number();
        const int32_t most = take(U",") ? number() : least;
        require(take(U"}"));
        return repeated(one, least, most);
    }

    static Fragment repeated(const Fragment& one, int32_t least, int32_t most) {
        require(!one.may_be_empty);
        const int32_t size = length(one.code);
        Code code;
        for (int32_t count = 0; count < least; ++count) append(code, one.code);
        for (int32_t count = least; count < most; ++count) {
            code.push_back({Kind::branch, (most - count) * (size + 1)});
            append(code, one.code);
        }
        if (most == kUnbounded) {
            code.push_back({Kind::loop, size + 2});
            append(code, one.code);
            code.push_back({Kind::jump, -size - 1});
        }
        return {code, least == 0};
    }

    Regex::Characters bracketed() {
        Regex::Characters all{{}, take(U"^")};
        while (!take(U"]")) {
            Regex::Characters one = single();
            require(!one.negated);
            if (rest_.substr(0, 2) != U"-]" && take(U"-")) one.ranges[0].second = single().ranges[0].first;
            all.ranges.insert(all.ranges.end(), one.ranges.begin(), one.ranges.end());
        }
        return all;
    }

    // One character, or one escape.
    Regex::Characters single() {
        const bool escaped = take(U"\\");
        char32_t character = next();
        if (escaped) {
            if (character == 's' || character == 'S') return {{{'\t', '\r'}, {' ', ' '}}, character == 'S'};
            if (character == 'd') return {{{'0', '9'}}};
            character = character == 'n' ? '\n' : character == 'r' ? '\r' : character == 't' ? '\t' : character;
            require(character < 0x80 && !std::isalnum(character));
        }
        return {{{character, character}}};
    }

    int32_t number() {
        const auto at_digit = [&] { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; };
        require(at_digit());
        int32_t value = 0;
        while (at_digit()) value = 10 * value + (next() - '0');
        return value;
    }

    char32_t next() {
        require(!rest_.empty());
        const char32_t character = rest_[0];
        rest_.remove_prefix(1);
        return character;
    }

    bool take(std::u32string_view expected) {
        if (rest_.substr(0, expected.size()) != expected) return false;
        rest_.remove_prefix(expected.size());
        return true;
    }

    std::u32string_view rest_;
    std::vector<Regex::Characters>& classes_;
};

}  // namespace

Regex::Regex(const std::u32string& source) {
    program = Compiler(source, classes).whole();
    for (auto& instruction : program) {
        if (instruction.kind == Kind::loop) instruction.index = loops++;
    }
}

}  // namespace engine
