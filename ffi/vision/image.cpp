#include <future>
#include <thread>
#include <utility>

#include "core/context.h"
#include "draft/follower.h"
#include "tiles.h"
#include "vision.h"

using namespace engine;

// One request's image, and the thread that is getting its next tile ready.
class engine::Image {
  public:
    explicit Image(std::shared_ptr<Tiles> tiles) : tiles_(std::move(tiles)) {}

    // An encoding cannot be interrupted, so its thread keeps the tiles and nobody waits for it.
    ~Image() { tiles_->abandoned = true; }

    bool prepare(int32_t tile, std::chrono::milliseconds patience) {
        if (!work_.valid()) start(tile);
        if (work_.wait_for(patience) != std::future_status::ready) return false;
        if (tile == tile_) return true;
        start(tile);
        return false;
    }

    int32_t place(Context& context, Follower* follower, int32_t slot, llama_pos position) {
        std::vector<float> embeddings = work_.get();
        if (embeddings.empty()) embeddings = tiles_->encode(tile_);
        const mtmd_input_chunk* chunk = tiles_->at(tile_);
        mtmd_context* mtmd = tiles_->projector.mtmd.get();
        const int32_t cells = mtmd_input_chunk_get_n_tokens(chunk);
        const int32_t batch_size = llama_n_ubatch(context.llama.get());
        if (cells > batch_size && mtmd_decode_use_non_causal(mtmd, chunk)) {
            throw std::runtime_error("it does not fit in one batch");
        }

        Following following{follower, position, position + mtmd_input_chunk_get_n_pos(chunk)};
        llama_pos end = 0;
        const int32_t status = mtmd_helper_decode_image_chunk(mtmd, context.llama.get(), chunk, embeddings.data(),
                                                              position, slot, batch_size, &end, follow, &following);
        if (status != 0) throw vision_failure("the device failed (status " + std::to_string(status) + ")");
        return cells;
    }

  private:
    struct Following {
        Follower* follower;
        llama_pos start;
        llama_pos end;
    };

    static int32_t follow(const mtmd_helper_embd_batch* rows, void* data) {
        const auto& [follower, start, end] = *static_cast<Following*>(data);
        return follower == nullptr || follower->follow_image(*rows, start, end) ? 0 : 1;
    }

    void start(int32_t tile) {
        std::packaged_task<std::vector<float>()> task([tiles = tiles_, tile] {
            tiles->at(tile);
            return tiles->projector.on_cpu ? tiles->encode(tile) : std::vector<float>();
        });
        tile_ = tile;
        work_ = task.get_future();
        std::thread(std::move(task)).detach();
    }

    std::shared_ptr<Tiles> tiles_;
    int32_t tile_ = 0;
    std::future<std::vector<float>> work_;
};

int32_t engine_image_open(Projector* projector, const uint8_t* file, int32_t length, int32_t earlier, int32_t start) {
    return guarded([&] {
        reply_pointer(new Image(std::make_shared<Tiles>(*projector, std::vector(file, file + length), earlier, start)));
    });
}

void engine_image_free(Image* image) { delete image; }

int32_t engine_image_prepare(Image* image, int32_t tile, int32_t milliseconds) {
    return guarded([&] { reply(std::vector<int32_t>{image->prepare(tile, std::chrono::milliseconds(milliseconds))}); });
}

int32_t engine_image_place(Image* image, Context* context, Follower* follower, int32_t slot, int32_t position) {
    return guarded([&] { reply(std::vector{image->place(*context, follower, slot, position)}); });
}
