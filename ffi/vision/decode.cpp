// mtmd's own helper would take any other bytes for audio, or hand them to ffmpeg.
#define STB_IMAGE_IMPLEMENTATION
#define STB_IMAGE_STATIC
#define STBI_NO_STDIO
#define STBI_FAILURE_USERMSG
#define STBI_ONLY_PNG
#define STBI_ONLY_JPEG
#define STBI_ONLY_GIF
#define STBI_ONLY_BMP
#include "projector.h"
#include "stb/stb_image.h"

using namespace engine;

mtmd::bitmap_ptr engine::decode_image(const uint8_t* file, size_t length) {
    int width = 0;
    int height = 0;
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load_from_memory(file, length, &width, &height, nullptr, 3), stbi_image_free);
    if (!pixels) throw std::runtime_error(stbi_failure_reason() != nullptr ? stbi_failure_reason() : "it is damaged");
    if (width <= 0 || height <= 0) throw std::runtime_error("it has no pixels");
    return mtmd::bitmap_ptr(mtmd_bitmap_init(width, height, pixels.get()));
}
