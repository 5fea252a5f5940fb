#include "tool_input.h"

#include <array>
#include <cctype>

using namespace engine;

namespace {

// The most text that `opening` can match.
constexpr size_t kLongestOpening = 512;

// The letters that JSON and Python have after a backslash, but for `u`, and the characters that they stand for.
const std::string kEscapeLetters = "'\"\\/bfnrt";
const std::string kEscaped = "'\"\\/\b\f\n\r\t";

std::vector<llama_token> with(std::vector<llama_token> bytes, const std::string& text) {
    for (const unsigned char byte : text) bytes.push_back(byte);
    return bytes;
}

bool allows_end(Matcher& matcher, std::vector<llama_token> bytes) {
    if (bytes.empty()) return matcher.is_complete();
    bytes.push_back(Guidance::kEndOfBytes);
    return matcher.allows(bytes);
}

// The UTF-8 of one `\u` escape. A pair of surrogates counts as U+FFFD.
std::string spell(uint32_t code) {
    if (code >> 10 == 0xD800 >> 10) return "\xEF\xBF\xBD";
    if (code >> 10 == 0xDC00 >> 10) return "";
    const auto later = [&](int shift) { return char(0x80 | (code >> shift & 0x3F)); };
    if (code < 0x80) return {char(code)};
    if (code < 0x800) return {char(0xC0 | code >> 6), later(0)};
    return {char(0xE0 | code >> 12), later(6), later(0)};
}

}  // namespace

ToolInput::ToolInput(const llama_vocab* vocab, const Matcher& matcher, const Options& options)
    : vocab_(vocab),
      opening_("(?:" + options.text("opening") + ")$"),
      last_of_opening_(options.text("last_of_opening").back()),
      closing_(options.text("closing")),
      escaped_(options.number("escaped")),
      start_(matcher),
      matcher_(matcher) {}

bool ToolInput::allows(llama_token token) {
    return llama_vocab_is_eog(vocab_, token) ? !place_.inside : allows_text(text_of(vocab_, token));
}

// Where a grammar allows few tokens, most of the others are ruled out by their first byte.
void ToolInput::narrow(Candidates& candidates) {
    std::array<std::optional<bool>, 256> by_first_byte;
    keep_if(candidates, [&](const llama_token_data& each) {
        if (llama_vocab_is_eog(vocab_, each.id)) return !place_.inside;
        const std::string text = text_of(vocab_, each.id);
        auto& first = by_first_byte[static_cast<unsigned char>(text[0])];
        if (!first) first = allows_text(std::string(1, text[0]));
        return *first && allows_text(text);
    });
}

void ToolInput::accept(llama_token token) {
    // Only a forced token can fail this, as when a budget closes reasoning that quotes a call.
    if (place_.inside && !allows(token)) {
        place_ = {};
        matcher_ = Matcher(start_);
    }
    for (const char byte : text_of(vocab_, token)) {
        advance(place_, byte);
        if (place_.closed) matcher_ = Matcher(start_);
        if (!place_.closed) matcher_.accept(place_.unread);
        place_.unread.clear();
        place_.closed = false;
    }
    if (!place_.inside && place_.held.size() > kLongestOpening)
        place_.held.erase(0, place_.held.size() - kLongestOpening);
}

bool ToolInput::allows_text(const std::string& text) {
    if (!place_.inside && text.find(last_of_opening_) == std::string::npos) return true;
    Place place = place_;
    for (const char byte : text) {
        if (!advance(place, byte)) return false;
        // No token is long enough to open another call's string too.
        if (place.closed) return allows_end(matcher_, place.unread);
    }
    return !place.inside || can_go_on(place);
}

bool ToolInput::advance(Place& place, char byte) const {
    std::string& held = place.held;
    held += byte;
    if (!place.inside) {
        place.inside = byte == last_of_opening_ && std::regex_search(held, opening_);
        if (place.inside) held.clear();
        return true;
    }
    if (escaped_ && held[0] == '\\') return unescape(place);
    for (; closing_.compare(0, held.size(), held) != 0; held.erase(0, 1)) {
        place.unread.push_back(static_cast<unsigned char>(held[0]));
    }
    if (held == closing_) {
        place.inside = false;
        place.closed = true;
    }
    return true;
}

bool ToolInput::unescape(Place& place) const {
    std::string& held = place.held;
    if (held.size() == 1 || held == "\\u") return true;
    const size_t letter = kEscapeLetters.find(held[1]);
    if (held[1] == 'u' ? !std::isxdigit(static_cast<unsigned char>(held.back())) : letter == std::string::npos) {
        held.clear();
        return false;
    }
    if (held[1] == 'u' && held.size() < 6) return true;
    const std::string text =
        held[1] == 'u' ? spell(std::stoul(held.substr(2), nullptr, 16)) : kEscaped.substr(letter, 1);
    place.unread = with(std::move(place.unread), text);
    held.clear();
    return true;
}

bool ToolInput::can_go_on(const Place& place) {
    const auto allows = [&](const std::string& text) { return matcher_.allows(with(place.unread, text)); };
    if (place.held.empty()) return allows("");
    if (!escaped_) return allows(place.held) || allows_end(matcher_, place.unread);
    // A `\u` may begin only where the grammar takes any text, so that there are digits to finish it with.
    if (place.held.size() > 1) return allows("\xC3\xA9");
    // A backslash counts only on the escapes that each of llama.cpp's grammars allows.
    const std::string certain = closing_ + "\\\n\r\t";
    return std::any_of(certain.begin(), certain.end(), [&](char each) { return allows({each}); });
}
