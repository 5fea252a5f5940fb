#include "tiles.h"

#include <string_view>

namespace engine {

namespace {

constexpr uint32_t kBlankSide = 448;
constexpr const char* kOwnId = "own";

mtmd::bitmap_ptr blank_image() {
    const std::vector<uint8_t> pixels(3 * kBlankSide * kBlankSide);
    return mtmd::bitmap_ptr(mtmd_bitmap_init(kBlankSide, kBlankSide, pixels.data()));
}

}  // namespace

const mtmd_input_chunk* Tiles::at(int32_t tile) {
    if (!chunks_) cut();
    return tiles_.at(tile);
}

std::vector<float> Tiles::encode(int32_t tile) {
    const mtmd_input_chunk* chunk = at(tile);
    const std::lock_guard lock(projector.encoding);
    if (abandoned) return {};
    if (mtmd_encode_chunk(projector.mtmd.get(), chunk) != 0) throw vision_failure("the projector failed");
    const float* embeddings = mtmd_get_output_embd(projector.mtmd.get());
    return {embeddings, embeddings + projector.width * mtmd_input_chunk_get_n_tokens(chunk)};
}

void Tiles::cut() {
    const auto bitmap = file_.empty() ? blank_image() : projector.decode(file_);
    mtmd_bitmap_set_id(bitmap.get(), kOwnId);
    // Some models number a prompt's images, so a placeholder without pixels stands in for each earlier one.
    const mtmd::bitmap_ptr outline(mtmd_bitmap_init(kBlankSide, kBlankSide, nullptr));
    std::vector<mtmd_input_part> parts(mtmd_bitmap_is_audio(bitmap.get()) ? 0 : earlier_, {nullptr, outline.get()});
    for (const mtmd_input_part& part : filler_for(start_ - projector.count_cells(parts))) parts.push_back(part);
    parts.push_back({nullptr, bitmap.get()});
    chunks_ = projector.tokenize(parts);
    for (size_t index = 0; index < mtmd_input_chunks_size(chunks_.get()); ++index) {
        const mtmd_input_chunk* chunk = mtmd_input_chunks_get(chunks_.get(), index);
        const char* id = mtmd_input_chunk_get_id(chunk);
        if (id != nullptr && std::string_view(id) == kOwnId) tiles_.push_back(chunk);
    }
}

}  // namespace engine
