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

namespace {

// A shade vanishes on a background if their brightness differs by less than this.
constexpr int kLeastContrast = 64;
// A background may hide this share of an image's outline.
constexpr double kMostHidden = 0.05;

// The shade of grey to lay an image on: white, as on a page, unless that would hide part of it, and then black or grey.
// Only the outline is judged, since what lies inside an opaque shape has that shape for its background.
int background_of(const stbi_uc* rgba, size_t width, size_t height) {
    double outline = 0;
    double light = 0;
    double dark = 0;
    const auto clear = [&](size_t x, size_t y) {
        return x < width && y < height && rgba[4 * (y * width + x) + 3] < 255;
    };
    for (size_t y = 0; y < height; ++y) {
        for (size_t x = 0; x < width; ++x) {
            if (!clear(x, y) && !clear(x - 1, y) && !clear(x + 1, y) && !clear(x, y - 1) && !clear(x, y + 1)) continue;
            const stbi_uc* pixel = rgba + 4 * (y * width + x);
            const int brightness = (299 * pixel[0] + 587 * pixel[1] + 114 * pixel[2]) / 1000;
            outline += pixel[3];
            if (brightness > 255 - kLeastContrast) light += pixel[3];
            if (brightness < kLeastContrast) dark += pixel[3];
        }
    }
    if (light <= kMostHidden * outline) return 255;
    return dark <= kMostHidden * outline ? 0 : 128;
}

// Turns RGBA into RGB in place.
void flatten(stbi_uc* pixels, size_t width, size_t height) {
    const int background = background_of(pixels, width, height);
    for (size_t index = 0; index < width * height; ++index) {
        const int alpha = pixels[4 * index + 3];
        for (size_t channel = 0; channel < 3; ++channel) {
            pixels[3 * index + channel] =
                (pixels[4 * index + channel] * alpha + background * (255 - alpha) + 127) / 255;
        }
    }
}

}  // namespace

mtmd::bitmap_ptr engine::decode_image(const uint8_t* file, size_t length) {
    int width = 0;
    int height = 0;
    // A JPEG file is always opaque. Whether another is, only decoding shows.
    const bool opaque = length > 0 && file[0] == 0xFF;
    const std::unique_ptr<stbi_uc, void (*)(void*)> pixels(
        stbi_load_from_memory(file, length, &width, &height, nullptr, opaque ? 3 : 4), stbi_image_free);
    if (!pixels) throw std::runtime_error(stbi_failure_reason() != nullptr ? stbi_failure_reason() : "it is damaged");
    if (width <= 0 || height <= 0) throw std::runtime_error("it has no pixels");
    if (!opaque) flatten(pixels.get(), width, height);
    return mtmd::bitmap_ptr(mtmd_bitmap_init(width, height, pixels.get()));
}
