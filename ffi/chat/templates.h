#pragma once

#include <map>
#include <mutex>

#include "parsers.h"

namespace engine {

// Jinja templates, each compiled and analysed when a call first brings its source.
class Templates {
  public:
    json describe(const json& request);
    json render(const json& request, Parsers& parsers);

  private:
    const common_chat_templates* compiled(const json& request);

    std::mutex mutex;
    std::map<std::string, common_chat_templates_ptr> by_spec;
};

}  // namespace engine
