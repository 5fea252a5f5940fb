#pragma once

#include <optional>
#include <regex>

#include "grammar.h"
#include "guidance.h"

namespace engine {

// Holds one string in a tool's calls to a grammar of its own, and allows anything outside it. The string begins after
// text that matches the pattern `opening`, and ends at the text `closing`. With `escaped`, it has JSON's escapes.
class ToolInput : public Grammar {
  public:
    // `matcher` reads bytes.
    ToolInput(const llama_vocab* vocab, const Matcher& matcher, const Options& options);

    bool allows(llama_token token) override;
    void narrow(Candidates& candidates) override;
    void accept(llama_token token) override;

  private:
    // Where the reply stands, and what the matcher has yet to read.
    struct Place {
        bool inside = false;
        // Outside the string, the latest text. Inside it, an unfinished escape or what may be the start of `closing`.
        std::string held;
        std::vector<llama_token> unread;
        bool closed = false;
    };

    bool allows_text(const std::string& text);
    // False if the byte makes an escape invalid.
    bool advance(Place& place, char byte) const;
    bool unescape(Place& place) const;
    bool can_go_on(const Place& place);

    const llama_vocab* vocab_;
    std::regex opening_;
    char last_of_opening_;
    std::string closing_;
    bool escaped_;
    Matcher start_;
    Matcher matcher_;
    Place place_;
};

}  // namespace engine
