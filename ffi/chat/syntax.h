#pragma once

#include <optional>
#include <string>

namespace engine {

// The line and the cause of a Jinja template's first syntax error, if it has one.
std::optional<std::string> syntax_error(std::string source);

}  // namespace engine
