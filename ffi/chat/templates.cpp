#include "templates.h"

#include "syntax.h"

namespace engine {
namespace {

common_chat_templates_inputs read_inputs(const json& request) {
    common_chat_templates_inputs inputs;
    inputs.messages = common_chat_msgs_parse_oaicompat(request.at("messages"));
    for (const auto& tool : request.at("tools")) {
        inputs.tools.push_back({tool.at("name"), tool.value("description", ""), tool.at("parameters").dump()});
    }
    inputs.tool_choice = common_chat_tool_choice_parse_oaicompat(request.at("toolChoice"));
    inputs.parallel_tool_calls = request.at("parallelToolCalls").get<bool>();
    if (request.contains("schema")) inputs.json_schema = request.at("schema").dump();
    const std::string ending = request.at("ending");
    inputs.add_generation_prompt = ending == "open";
    if (ending == "continue") inputs.continue_final_message = COMMON_CHAT_CONTINUATION_AUTO;
    inputs.enable_thinking = request.at("thinking").get<bool>();
    if (request.at("separateReasoning").get<bool>()) inputs.reasoning_format = COMMON_REASONING_FORMAT_DEEPSEEK;
    for (const auto& [name, value] : request.at("variables").items()) inputs.chat_template_kwargs[name] = value.dump();
    return inputs;
}

json write_triggers(const std::vector<common_grammar_trigger>& triggers) {
    json words = json::array();
    json patterns = json::array();
    for (const auto& trigger : triggers) {
        if (trigger.type == COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN) {
            patterns.push_back(trigger.value);
        } else if (trigger.type == COMMON_GRAMMAR_TRIGGER_TYPE_PATTERN_FULL) {
            patterns.push_back("^(?:" + trigger.value + ")$");
        } else {
            words.push_back(trigger.value);
        }
    }
    return {{"words", words}, {"patterns", patterns}};
}

// llama.cpp rethrows a template's fault as a plain std::exception, so the cause is found by compiling it again.
common_chat_templates_ptr compile(const std::string& source, const std::string& bos, const std::string& eos) {
    try {
        return common_chat_templates_init(nullptr, source, bos, eos);
    } catch (const std::exception&) {
        if (const auto error = syntax_error(source)) throw std::invalid_argument(*error);
        const common_chat_template again(source, bos, eos);
        throw;
    }
}

}  // namespace

const common_chat_templates* Templates::compiled(const json& request) {
    const json& spec = request.at("template");
    const std::lock_guard lock(mutex);
    auto& entry = by_spec[spec.dump()];
    if (!entry) entry = compile(spec.at("source"), spec.at("bos"), spec.at("eos"));
    return entry.get();
}

json Templates::describe(const json& request) {
    const common_chat_templates* templates = compiled(request);
    const json caps = common_chat_templates_get_caps(templates);
    return {
        {"listsTools", caps.at("supports_tools")},
        {"writesToolCalls", caps.at("supports_tool_calls")},
        {"parallelToolCalls", caps.at("supports_parallel_tool_calls")},
        {"thinks", common_chat_templates_support_enable_thinking(templates)},
    };
}

json Templates::render(const json& request, Parsers& parsers) {
    const common_chat_params applied = common_chat_templates_apply(compiled(request), read_inputs(request));
    json rendering = {
        {"prompt", applied.prompt.str()},
        {"generationPrompt", applied.generation_prompt},
        {"grammar", applied.grammar},
        {"preserved", applied.preserved_tokens},
        {"stops", applied.additional_stops},
        {"reasoningStart", applied.thinking_start_tag},
        {"reasoningEnds", applied.thinking_end_tags},
    };
    if (applied.grammar_lazy) rendering["triggers"] = write_triggers(applied.grammar_triggers);
    if (request.contains("parser")) {
        json parser = parsers.keep(request.at("parser").get<int64_t>(), applied);
        if (!parser.is_null()) rendering["parser"] = parser;
    }
    return rendering;
}

}  // namespace engine
