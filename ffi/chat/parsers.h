#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "llama-chat.h"

namespace engine {

// The parsers of the replies in flight, by the id that the caller gave each.
class Parsers {
  public:
    // Keeps a rendering's parser and describes it. Null when that parser would pass every reply on unchanged.
    json keep(int64_t id, const common_chat_params& rendering);
    // Null when the parser is not held, and the caller must send the request that it came from.
    json parse(const json& request);
    json release(const json& request);

  private:
    std::shared_ptr<const common_chat_parser_params> find(int64_t id);

    std::mutex mutex;
    std::map<int64_t, std::shared_ptr<const common_chat_parser_params>> by_id;
};

}  // namespace engine
