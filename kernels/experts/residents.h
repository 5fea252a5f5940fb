// Which of one layer's experts are in its places, and which must make way for another.
#pragma once

#include <cstdint>
#include <vector>

namespace engine {

/** An expert's worth is how often it was chosen, where recent choices count most. */
class Residents {
  public:
    static constexpr int32_t NONE = -1;

    Residents(int32_t experts, int32_t places);

    int32_t place_of(int32_t expert) const { return places[expert]; }

    /** Counts the choices of a batch of so many tokens, and gives the experts that it needs, the worthiest first. */
    std::vector<int32_t> count(const std::vector<int32_t>& choices, int64_t tokens);

    /** The experts that have no place, the worthiest first. */
    std::vector<int32_t> absent() const;

    /** Gives an expert the place of the least worthy that the last batch did not need. There must be such a place. */
    void admit(int32_t expert);

    /** Gives an expert a place only if one is empty or holds a less worthy expert. */
    bool admit_if_worthier(int32_t expert);

    void evict(int32_t expert);

  private:
    /** By expert. */
    std::vector<int32_t> places;
    std::vector<float> worths;
    std::vector<bool> needed;
    /** By place. */
    std::vector<int32_t> holders;

    float worth_in(int32_t place) const { return holders[place] == NONE ? -1 : worths[holders[place]]; }
    int32_t cheapest_place(bool spares_needed) const;
    void put(int32_t expert, int32_t place);
    std::vector<int32_t> by_worth(std::vector<int32_t> experts) const;
};

}  // namespace engine
