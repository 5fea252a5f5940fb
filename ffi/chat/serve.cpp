#include <cstdint>
#include <cstdio>
#include <memory>
#include <thread>

#include "chat/chat.h"
#include "json-schema-to-grammar.h"
#include "log.h"
#include "parsers.h"
#include "shared/system.h"
#include "templates.h"

namespace engine {
namespace {

constexpr int CHANNEL = 3;

class Server {
  public:
    void answer(const std::string& frame) {
        const json request = json::parse(frame);
        json answer = json::object({{"type", "answer"}, {"id", request.at("id")}});
        try {
            answer["value"] = call(request.at("method").get<std::string>(), request.at("argument"));
        } catch (const std::exception& error) {
            answer["fault"] = json::object({{"kind", "other"}, {"message", error.what()}});
        }
        send(answer.dump_safe());
    }

  private:
    // The frame goes out in one write, which stdio never interleaves with another thread's.
    void send(std::string body) {
        const uint32_t length = body.size();
        body.insert(0, reinterpret_cast<const char*>(&length), sizeof length);
        std::fwrite(body.data(), 1, body.size(), output);
        std::fflush(output);
    }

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

    FILE* const output = open_descriptor(CHANNEL + 1, true);
    Templates templates;
    Parsers parsers;
};

}  // namespace
}  // namespace engine

void engine_chat_serve() {
    // llama.cpp's warnings quote prompts and replies, which do not belong in the log.
    common_log_set_verbosity_thold(-1);
    const auto server = std::make_shared<engine::Server>();
    FILE* const input = engine::open_descriptor(engine::CHANNEL, false);
    for (uint32_t length; std::fread(&length, sizeof length, 1, input) == 1;) {
        std::string frame(length, '\0');
        if (std::fread(frame.data(), 1, length, input) != length) break;
        std::thread([server, frame = std::move(frame)] { server->answer(frame); }).detach();
    }
}
