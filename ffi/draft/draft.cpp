#include "draft.h"

#include "drafter.h"

using namespace engine;

int32_t engine_draft_create(Context* target, Model* model, const char* options) {
    return guarded([&] { reply_pointer(new Drafter(*target, *model, Options(options))); });
}

void engine_draft_free(Drafter* drafter) { delete drafter; }

int32_t engine_draft_context(Drafter* drafter) {
    return guarded([&] { reply_pointer(&drafter->context()); });
}

int32_t engine_draft_follow(Drafter* drafter, const int32_t* verdicts, int32_t count) {
    return guarded([&] {
        drafter->follow_tokens();
        for (; count > 0; --count, verdicts += 3) drafter->accept(verdicts[0], verdicts[1], verdicts[2]);
    });
}

int32_t engine_draft_propose(Drafter* drafter, const int32_t* fields, int32_t count) {
    return guarded([&] {
        std::vector<Drafter::Tip> tips;
        for (; count > 0; --count, fields += 4) tips.push_back({fields[0], fields[1], fields[2], fields[3]});
        for (const auto& draft : drafter->propose(tips)) {
            const int32_t length = draft.size();
            reply(&length, 1);
            reply(draft);
        }
    });
}

int32_t engine_draft_next(Drafter* drafter, const int32_t* fields, int32_t count) {
    return guarded([&] {
        std::vector<Lookahead::Start> starts;
        for (; count > 0; --count, fields += 3) starts.push_back({fields[0], fields[1], fields[2]});
        reply(drafter->next(starts));
    });
}

int32_t engine_draft_slot_copy(Drafter* drafter, int32_t from, int32_t to, int32_t start, int32_t end) {
    return guarded([&] { drafter->copy(from, to, start, end); });
}

int32_t engine_draft_slot_foresee(Drafter* drafter, int32_t from, int32_t to, int32_t position) {
    return guarded([&] { drafter->foresee(from, to, position); });
}

int32_t engine_draft_slot_trim(Drafter* drafter, int32_t slot, int32_t start) {
    return guarded([&] { drafter->trim(slot, start); });
}

int64_t engine_draft_state_size(Drafter* drafter, int32_t slot, int32_t partial) {
    // The drafter may have to compute its backlog first. If that fails, the save that follows reports the reason.
    int64_t size = 0;
    guarded([&] { size = drafter->state_size(slot, partial); });
    return size;
}

int32_t engine_draft_state_save(Drafter* drafter, int32_t slot, int32_t partial, uint8_t* out, int64_t size) {
    return guarded([&] { drafter->save(slot, partial, out, size); });
}

int32_t engine_draft_state_load(Drafter* drafter, int32_t slot, int32_t partial, const uint8_t* state, int64_t size) {
    return guarded([&] { drafter->load(slot, partial, state, size); });
}
