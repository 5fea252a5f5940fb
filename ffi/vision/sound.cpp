#include <string_view>

#include "audio.h"
#include "projector.h"

namespace {

constexpr size_t kMostMinutes = 60;

}  // namespace

bool engine::is_audio(const uint8_t* file, size_t length) {
    const auto magic = std::string_view(reinterpret_cast<const char*>(file), length).substr(0, 4);
    const bool mpeg_frame = length > 1 && file[0] == 0xFF && file[1] >= 0xE0;
    return mpeg_frame || magic == "RIFF" || magic == "RF64" || magic == "fLaC" || magic.substr(0, 3) == "ID3";
}

mtmd::bitmap_ptr engine::decode_sound(const Projector& projector, const uint8_t* file, size_t length) {
    if (!mtmd_support_audio(projector.mtmd.get())) throw std::runtime_error("the projector takes no audio");
    const auto samples = decode_audio(file, length, mtmd_get_audio_sample_rate(projector.mtmd.get()), kMostMinutes);
    return mtmd::bitmap_ptr(mtmd_bitmap_init_from_audio(samples.size(), samples.data()));
}
