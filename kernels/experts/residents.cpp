#include "residents.h"

#include <algorithm>
#include <cmath>

namespace engine {
namespace {

/** A choice counts half after this many tokens. With fewer, chance would decide between seldom used experts. */
constexpr float HALF_LIFE = 256;

/** Worths stop fading here, before they become denormal numbers, which are slow to multiply. */
constexpr float LEAST_WORTH = 1e-20f;

}  // namespace

Residents::Residents(int32_t experts, int32_t places)
    : places(experts, NONE), worths(experts), needed(experts), holders(places, NONE) {}

std::vector<int32_t> Residents::count(const std::vector<int32_t>& choices, int64_t tokens) {
    const float fading = std::exp2(-tokens / HALF_LIFE);
    for (float& worth : worths) worth = std::max(worth * fading, LEAST_WORTH);
    // A batch's choices together weigh what they would if its tokens had come one by one.
    const float weight = (1 - fading) / tokens;
    std::fill(needed.begin(), needed.end(), false);
    std::vector<int32_t> experts;
    for (const int32_t expert : choices) {
        if (expert == NONE) continue;
        worths[expert] += weight;
        if (!needed[expert]) experts.push_back(expert);
        needed[expert] = true;
    }
    return by_worth(std::move(experts));
}

std::vector<int32_t> Residents::absent() const {
    std::vector<int32_t> experts;
    for (size_t expert = 0; expert < places.size(); ++expert) {
        if (places[expert] == NONE) experts.push_back(expert);
    }
    return by_worth(std::move(experts));
}

void Residents::admit(int32_t expert) { put(expert, cheapest_place(true)); }

bool Residents::admit_if_worthier(int32_t expert) {
    const int32_t place = cheapest_place(false);
    if (worth_in(place) >= worths[expert]) return false;
    put(expert, place);
    return true;
}

void Residents::evict(int32_t expert) {
    holders[places[expert]] = NONE;
    places[expert] = NONE;
}

int32_t Residents::cheapest_place(bool spares_needed) const {
    int32_t cheapest = NONE;
    for (size_t place = 0; place < holders.size(); ++place) {
        if (spares_needed && holders[place] != NONE && needed[holders[place]]) continue;
        if (cheapest == NONE || worth_in(place) < worth_in(cheapest)) cheapest = place;
    }
    return cheapest;
}

void Residents::put(int32_t expert, int32_t place) {
    if (holders[place] != NONE) evict(holders[place]);
    holders[place] = expert;
    places[expert] = place;
}

std::vector<int32_t> Residents::by_worth(std::vector<int32_t> experts) const {
    std::sort(experts.begin(), experts.end(), [&](int32_t a, int32_t b) { return worths[a] > worths[b]; });
    return experts;
}

}  // namespace engine
