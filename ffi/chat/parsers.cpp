#include "parsers.h"

#include <cctype>
#include <set>

namespace engine {
namespace {

constexpr size_t MAX_PARSERS = 512;

// Appended to a reply to test where the parser stands. It comes through unchanged only inside free text, since it would
// end a JSON string or value, and it starts no marker.
const std::string PROBE = "\x01\"'\\}]\n\x01";

common_chat_msg parse_text(const common_chat_parser_params& parser, const std::string& text, bool partial = true) {
    return common_chat_parse(common_chat_input(text), partial, parser);
}

// Every string that ends a run of free text.
std::set<std::string> markers_of(const common_peg_arena& arena) {
    std::set<std::string> markers;
    for (size_t id = 0; id < arena.size(); id++) {
        if (const auto* until = std::get_if<common_peg_until_parser>(&arena.get(id))) {
            markers.insert(until->delimiters.begin(), until->delimiters.end());
        }
    }
    markers.erase("");
    return markers;
}

// Whether `text` ends inside the free text of `field`, so that what follows belongs there too until a marker.
bool ends_inside(const common_chat_parser_params& parser, const std::string& text, const common_chat_msg& message,
                 std::string common_chat_msg::* field) {
    const std::string& value = message.*field;
    const size_t tail = std::min({value.size(), text.size(), size_t{16}});
    if (tail == 0 || text.compare(text.size() - tail, tail, value, value.size() - tail, tail) != 0) return false;
    return parse_text(parser, text + PROBE).*field == value + PROBE;
}

// Whether `text` ends inside a tool call's string argument, in a format that does not write arguments as JSON. The
// parser turns them into JSON, so the probe comes back escaped.
bool ends_inside_argument(const common_chat_parser_params& parser, const std::string& text,
                          const common_chat_msg& message) {
    if (message.tool_calls.empty() || text.empty()) return false;
    const std::string& value = message.tool_calls.back().arguments;
    if (value.empty() || value.back() != text.back() || !std::isalpha(static_cast<uint8_t>(text.back()))) return false;
    const auto probed = parse_text(parser, text + PROBE).tool_calls;
    const std::string quoted = json::make(PROBE).dump();
    return !probed.empty() && probed.back().arguments == value + quoted.substr(1, quoted.size() - 2);
}

json write_message(const common_chat_msg& message) {
    json calls = json::array();
    for (const auto& call : message.tool_calls) {
        calls.push_back({{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}});
    }
    return {{"reasoning", message.reasoning_content}, {"content", message.content}, {"toolCalls", calls}};
}

// A reply that departs from its format gives what can be read of it, and the text from that point on.
json parse_whole(const common_chat_parser_params& parser, const std::string& text) {
    try {
        return write_message(parse_text(parser, text, false));
    } catch (const std::runtime_error&) {
        const std::string& opening = parser.generation_prompt.text;
        common_peg_parse_context context(opening + text,
                                         COMMON_PEG_PARSE_FLAG_LENIENT | COMMON_PEG_PARSE_FLAG_COMPLETE);
        const size_t end = std::max(parser.parser.parse(context).end, opening.size()) - opening.size();
        json parsed = write_message(parse_text(parser, text.substr(0, end)));
        parsed["unread"] = text.substr(end);
        return parsed;
    }
}

}  // namespace

json Parsers::keep(int64_t id, const common_chat_params& rendering) {
    auto parser = std::make_shared<common_chat_parser_params>(rendering);
    parser->parser = rendering.parser;
    const auto markers = markers_of(parser->parser);
    common_chat_msg prefilled;
    try {
        prefilled = parse_text(*parser, "");
        const std::string sample = " \n" + PROBE;
        if (markers.empty() && parse_text(*parser, sample).content == prefilled.content + sample) return nullptr;
    } catch (const std::runtime_error&) {
        // A parser that rejects the probe does not pass every reply on unchanged.
    }
    const std::lock_guard lock(mutex);
    if (by_id.size() >= MAX_PARSERS) by_id.erase(by_id.begin());
    by_id[id] = std::move(parser);
    return {{"markers", markers}, {"prefilled", write_message(prefilled)}};
}

json Parsers::parse(const json& request) {
    const auto parser = find(request.at("parser").get<int64_t>());
    if (!parser) return nullptr;
    const std::string text = request.at("text");
    if (!request.at("partial").get<bool>()) return parse_whole(*parser, text);
    const common_chat_msg message = parse_text(*parser, text);
    json parsed = write_message(message);
    if (ends_inside(*parser, text, message, &common_chat_msg::content)) {
        parsed["inside"] = "content";
    } else if (ends_inside(*parser, text, message, &common_chat_msg::reasoning_content)) {
        parsed["inside"] = "reasoning";
    } else if (ends_inside_argument(*parser, text, message)) {
        parsed["inside"] = "arguments";
    }
    return parsed;
}

json Parsers::release(const json& request) {
    const std::lock_guard lock(mutex);
    by_id.erase(request.at("parser").get<int64_t>());
    return nullptr;
}

std::shared_ptr<const common_chat_parser_params> Parsers::find(int64_t id) {
    const std::lock_guard lock(mutex);
    const auto found = by_id.find(id);
    return found == by_id.end() ? nullptr : found->second;
}

}  // namespace engine
