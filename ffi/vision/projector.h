#pragma once

#include <mutex>
#include <stdexcept>
#include <string>
#include <vector>

#include "mtmd.h"

namespace engine {

struct Projector {
    mtmd::context_ptr mtmd;
    // The floats in one cell's embedding.
    size_t width = 0;
    // Only the CPU backend is trusted to compute for two threads at once.
    bool on_cpu = true;
    // mtmd encodes one tile at a time, into a buffer of its own.
    std::mutex encoding;

    // The file that was measured last, and what it decoded to, which its tiles are about to need.
    struct Measured {
        std::mutex mutex;
        std::vector<uint8_t> file;
        mtmd::bitmap_ptr bitmap;
    } measured;

    // A file's pixels or samples.
    mtmd::bitmap_ptr decode(const std::vector<uint8_t>& file);

    // Throws if mtmd cannot cut an image into tiles.
    mtmd::input_chunks_ptr tokenize(const std::vector<mtmd_input_part>& parts) const;
    int32_t count_cells(const std::vector<mtmd_input_part>& parts) const;
};

// `what`, and the first cause that mtmd has logged on this thread since the last failure.
std::runtime_error vision_failure(const std::string& what);

// The pixels of a PNG, JPEG, GIF or BMP file.
mtmd::bitmap_ptr decode_image(const uint8_t* file, size_t length);

// Whether a file starts as WAV, MP3 or FLAC do.
bool is_audio(const uint8_t* file, size_t length);
// Its samples, at the projector's rate.
mtmd::bitmap_ptr decode_sound(const Projector& projector, const uint8_t* file, size_t length);

// Text that stands in for so many cells before an image. DeepSeek V4's projector pads an image by the remainder of that
// number over 4, so that its patches start a compressed block.
std::vector<mtmd_input_part> filler_for(int32_t cells);

}  // namespace engine
