// Named arguments. Each record is `name=LENGTH:value`, so a value may hold any bytes, and a name may repeat.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

namespace engine {

class Options {
  public:
    explicit Options(const char* records) {
        while (*records != '\0') {
            const char* equals = std::strchr(records, '=');
            char* colon = nullptr;
            const size_t length = std::strtoul(equals + 1, &colon, 10);
            records_.emplace_back(std::string(records, equals), std::string(colon + 1, length));
            records = colon + 1 + length;
        }
    }

    std::vector<std::string> all(const std::string& name) const {
        std::vector<std::string> values;
        for (const auto& record : records_) {
            if (record.first == name) values.push_back(record.second);
        }
        return values;
    }

    bool has(const std::string& name) const { return !all(name).empty(); }

    std::string text(const std::string& name) const { return has(name) ? all(name).front() : ""; }

    double number(const std::string& name, double fallback = 0) const {
        return has(name) ? std::strtod(text(name).c_str(), nullptr) : fallback;
    }

    // Sets a number, flag or enumeration, and leaves it alone if the option is absent.
    template <typename T>
    void assign(const std::string& name, T& field) const {
        if (!has(name)) return;
        if constexpr (std::is_floating_point_v<T>) {
            field = static_cast<T>(number(name));
        } else {
            field = static_cast<T>(static_cast<int64_t>(number(name)));
        }
    }

    // Reads a value that is a list of integers with commas between.
    static std::vector<int32_t> integers(const std::string& list) {
        std::vector<int32_t> values;
        for (const char* at = list.c_str(); *at != '\0';) {
            char* end = nullptr;
            values.push_back(static_cast<int32_t>(std::strtol(at, &end, 10)));
            at = *end == '\0' ? end : end + 1;
        }
        return values;
    }

  private:
    std::vector<std::pair<std::string, std::string>> records_;
};

template <typename... Functions>
struct Overloaded : Functions... {
    using Functions::operator()...;
};
template <typename... Functions>
Overloaded(Functions...) -> Overloaded<Functions...>;

}  // namespace engine

// Assigns the option of the same name to a field that only some versions of llama.cpp have.
#define ASSIGN_IF_PRESENT(options, params, field)                                                                    \
    engine::Overloaded{[&](auto& each, int) -> decltype(void(each.field)) { (options).assign(#field, each.field); }, \
                       [](auto&, long) {}}(params, 0)
