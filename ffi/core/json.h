// Just enough JSON to describe things to the caller.
#pragma once

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace engine {

class JsonObject;
inline std::string json_array(const std::vector<JsonObject>& objects);

class JsonObject {
  public:
    JsonObject& number(const char* name, int64_t value) { return raw(name, std::to_string(value)); }

    JsonObject& real(const char* name, double value) {
        return raw(name, std::isfinite(value) ? std::to_string(value) : "null");
    }
    JsonObject& flag(const char* name, bool value) { return raw(name, value ? "true" : "false"); }

    // A null `value` leaves the member out.
    JsonObject& text(const char* name, const char* value) {
        if (value == nullptr) return *this;
        std::string quoted = "\"";
        for (; *value != '\0'; ++value) {
            char escape[8];
            std::snprintf(escape, sizeof(escape), "\\u%04x", static_cast<unsigned char>(*value));
            const bool plain = static_cast<unsigned char>(*value) >= 0x20 && *value != '"' && *value != '\\';
            quoted += plain ? std::string(1, *value) : escape;
        }
        return raw(name, quoted + '"');
    }

    JsonObject& object(const char* name, const JsonObject& value) { return raw(name, value.str()); }

    JsonObject& array(const char* name, const std::vector<JsonObject>& items) { return raw(name, json_array(items)); }

    std::string str() const { return "{" + members_ + "}"; }

  private:
    JsonObject& raw(const char* name, const std::string& value) {
        members_ += (members_.empty() ? "\"" : ",\"") + std::string(name) + "\":" + value;
        return *this;
    }

    std::string members_;
};

inline std::string json_array(const std::vector<JsonObject>& objects) {
    std::string items;
    for (const auto& object : objects) items += (items.empty() ? "" : ",") + object.str();
    return "[" + items + "]";
}

}  // namespace engine
