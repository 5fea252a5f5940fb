#include <cstdio>
#include <cstdlib>
#include <memory>
#include <thread>

#include "chat/chat.h"
#include "json-schema-to-grammar.h"
#include "log.h"
#include "parsers.h"
#include "templates.h"

namespace engine {
namespace {

class Server {
  public:
    void answer(const std::string& line) {
        const size_t method = line.find(' ') + 1;
        const size_t body = line.find(' ', method) + 1;
        std::string answer = line.substr(0, method);
        try {
            answer += "ok " + call(line.substr(method, body - method - 1), json::parse(line.substr(body))).dump_safe();
        } catch (const std::exception& error) {
            answer += "failed " + json::make(error.what()).dump_safe();
        }
        answer += '\n';
        std::fwrite(answer.data(), 1, answer.size(), stdout);
        std::fflush(stdout);
    }

  private:
    json call(const std::string& method, const json& request) {
        if (method == "describe") return templates.describe(request);
        if (method == "render") return templates.render(request, parsers);
        if (method == "parse") {
            if (request.contains("origin")) templates.render(request.at("origin"), parsers);
            return parsers.parse(request);
        }
        if (method == "release") return parsers.release(request);
        if (method == "grammar") return json::make(json_schema_to_grammar(request.at("schema"), true));
        throw std::invalid_argument("unknown method " + method);
    }

    Templates templates;
    Parsers parsers;
};

}  // namespace
}  // namespace engine

void engine_chat_serve() {
    // llama.cpp's warnings quote prompts and replies.
    common_log_set_verbosity_thold(-1);
    const auto server = std::make_shared<engine::Server>();
    char* buffer = nullptr;
    size_t capacity = 0;
    for (ssize_t length; (length = getline(&buffer, &capacity, stdin)) > 0;) {
        std::thread([server, line = std::string(buffer, length)] { server->answer(line); }).detach();
    }
    std::free(buffer);
}
