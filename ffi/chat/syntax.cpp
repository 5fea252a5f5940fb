// llama.cpp's Jinja parser gives no line numbers, and says "Unexpected token type" for a block that is never closed.
#include "syntax.h"

#include <algorithm>
#include <set>
#include <vector>

#include "jinja/parser.h"

namespace engine {
namespace {

using jinja::token;

// A `{% %}` or a `{{ }}`. `end` counts the template's tokens up to and including its last.
struct Tag {
    std::string statement;
    bool assigns;
    size_t position;
    size_t end;
};

std::string line_at(const std::string& source, size_t position) {
    return "line " + std::to_string(1 + std::count(source.data(), source.data() + position, '\n'));
}

// The first line of a message, without the name of the stage. Those after it quote the source.
std::string cause_in(std::string message) {
    for (const std::string stage : {"lexer: ", "parser: ", "Parser Error: "}) {
        if (message.rfind(stage, 0) == 0) message.erase(0, stage.size());
    }
    message.resize(std::min(message.find('\n'), message.size()));
    jinja::string_replace_all(message, "(Got )", "before the template's end");
    // The number of a token's type means nothing to the template's author.
    return message.substr(0, message.find(" of type "));
}

std::vector<Tag> tags_of(const jinja::lexer_result& lexed) {
    std::vector<Tag> tags;
    int depth = 0;
    for (size_t index = 0; index < lexed.tokens.size(); index++) {
        const token& each = lexed.tokens[index];
        if (each.t == token::open_statement || each.t == token::open_expression) {
            const bool named = each.t == token::open_statement && index + 1 < lexed.tokens.size();
            // A token's position may be that of the white space which was trimmed before it.
            const size_t position = std::min(lexed.source.find('{', each.pos), lexed.source.size());
            tags.push_back({named ? lexed.tokens[index + 1].value : "", false, position, 0});
            depth = 0;
        }
        if (tags.empty()) continue;
        depth += (each.t == token::open_paren) - (each.t == token::close_paren);
        tags.back().assigns |= each.t == token::equals && depth == 0;
        tags.back().end = index + 1;
    }
    return tags;
}

// The parser's complaint about the first `count` tokens.
std::optional<std::string> complaint(const jinja::lexer_result& lexed, size_t count) {
    try {
        jinja::parse_from_tokens({{lexed.tokens.begin(), lexed.tokens.begin() + count}, lexed.source});
        return std::nullopt;
    } catch (const std::runtime_error& error) {
        return error.what();
    }
}

// The innermost block that is still open after these tags.
const Tag* open_block(const Tag* first, const Tag* last) {
    static const std::set<std::string> blocks = {"for", "if", "macro", "call", "filter", "set"};
    std::vector<const Tag*> open;
    for (const Tag* tag = first; tag != last; tag++) {
        if (blocks.count(tag->statement) && !(tag->statement == "set" && tag->assigns)) open.push_back(tag);
        if (!open.empty() && tag->statement == "end" + open.back()->statement) open.pop_back();
    }
    return open.empty() ? nullptr : open.back();
}

std::optional<std::string> parser_error(const jinja::lexer_result& lexed) {
    const auto whole = complaint(lexed, lexed.tokens.size());
    if (!whole) return std::nullopt;
    const std::vector<Tag> tags = tags_of(lexed);
    const auto unclosed = [&](const Tag& block) {
        return line_at(lexed.source, block.position) + ": {% " + block.statement + " %} has no {% end" +
               block.statement + " %}";
    };
    const Tag* const first = tags.data();
    const Tag* const last = first + tags.size();
    const Tag* const left_open = open_block(first, last);
    if (*whole == "Unexpected token type" && left_open) return unclosed(*left_open);

    // The parser stops at its first fault, so the shortest start of the template with the same complaint ends there.
    const Tag* const faulty =
        std::partition_point(first, last, [&](const Tag& tag) { return complaint(lexed, tag.end) != whole; });
    if (faulty == last) return cause_in(*whole);
    const std::string line = line_at(lexed.source, faulty->position);
    const Tag* const around = open_block(first, faulty);
    if (around && faulty->statement.rfind("end", 0) == 0 && faulty->statement != "end" + around->statement) {
        return unclosed(*around) + " before the {% " + faulty->statement + " %} of " + line;
    }
    return line + ": " + cause_in(*whole);
}

// The lexer tells its place only by quoting the source around it.
std::string lexer_error(const std::string& source, const std::string& message) {
    // For these two, that place is the template's end.
    if (cause_in(message) == "unexpected end of input during consume_while") return "a string or a tag is never closed";
    if (cause_in(message) == "missing end of comment tag") {
        const size_t closed = source.rfind("#}");
        const size_t opened = source.find("{#", closed == std::string::npos ? 0 : closed);
        return line_at(source, std::min(opened, source.size())) + ": {# has no #}";
    }
    const std::string quotation = message.substr(message.find('\n') + 1);
    for (size_t position = 0; position <= source.size(); position++) {
        if (jinja::peak_source(source, position) == quotation)
            return line_at(source, position) + ": " + cause_in(message);
    }
    return cause_in(message);
}

}  // namespace

std::optional<std::string> syntax_error(std::string source) {
    // The lexer replaces these line ends too, and its positions refer to the text after that.
    jinja::string_replace_all(source, "\r\n", "\n");
    try {
        return parser_error(jinja::lexer().tokenize(source));
    } catch (const jinja::lexer_exception& error) {
        return lexer_error(source, error.what());
    }
}

}  // namespace engine
