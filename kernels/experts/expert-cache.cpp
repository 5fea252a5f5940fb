#include "expert-cache.h"

#include <algorithm>

namespace engine {

ExpertCache::ExpertCache(std::vector<std::vector<ExpertPart>> parts, const Settings& settings)
    : streams(std::min(settings.streams, parts.size())) {
    for (size_t index = 0; index < parts.size(); ++index) {
        ExpertLayer& layer = all_layers.emplace_back();
        layer.parts = std::move(parts[index]);
        layer.stream = &streams[index % streams.size()];
        layer.streamed = layer.stream->memory.add(layer.parts, layer.experts());
        for (const ExpertPart& part : layer.parts) largest_part = std::max(largest_part, part.expert_bytes());
    }
    place_count = places_within(settings);
    for (ExpertLayer& layer : all_layers) {
        layer.kept = layer.memory.add(layer.parts, place_count);
        layer.memory.allocate(settings.is_dry_run);
        layer.residents.emplace(layer.experts(), place_count);
    }
    for (ExpertStream& stream : streams) stream.memory.allocate(settings.is_dry_run);
    if (!settings.is_dry_run) transfers.emplace(largest_part);
}

int32_t ExpertCache::places_within(const Settings& settings) const {
    size_t fixed = bytes(), a_place = 0;
    int32_t most = 0;
    for (const ExpertLayer& layer : all_layers) {
        most = std::max(most, layer.experts());
        for (const ExpertPart& part : layer.parts) {
            fixed += ggml_backend_buft_get_alignment(part.buffer_type());
            a_place += part.expert_bytes();
        }
    }
    const size_t fitting = settings.bytes > fixed ? (settings.bytes - fixed) / a_place : 0;
    // The CPU's repacked products take a tensor with a single expert for a dense matrix.
    return std::max<int32_t>({int32_t(std::min<size_t>(fitting, most)), settings.experts_a_token, 2});
}

void ExpertCache::count_into(BytesByBufferType& bytes) const {
    for (const ExpertLayer& layer : all_layers) layer.memory.count_into(bytes);
    for (const ExpertStream& stream : streams) stream.memory.count_into(bytes);
    bytes[ggml_backend_cpu_buffer_type()] += Readers::bytes_for(largest_part);
}

size_t ExpertCache::bytes() const {
    BytesByBufferType by_type;
    count_into(by_type);
    size_t total = 0;
    for (const auto& [type, bytes] : by_type) total += bytes;
    return total;
}

void ExpertCache::keep(ExpertLayer& layer, std::vector<int32_t>& choices, int64_t tokens) {
    transfers->cancel();
    Residents& residents = *layer.residents;
    std::vector<int32_t> admitted;
    for (const int32_t expert : residents.count(choices, tokens)) {
        if (residents.place_of(expert) != Residents::NONE) continue;
        residents.admit(expert);
        admitted.push_back(expert);
        for (size_t i = 0; i < layer.parts.size(); ++i) {
            transfers->read(layer.parts[i], expert, layer.kept[i], residents.place_of(expert));
        }
    }
    try {
        transfers->finish();
    } catch (...) {
        for (const int32_t expert : admitted) residents.evict(expert);
        throw;
    }
    for (int32_t& choice : choices) {
        if (choice != Residents::NONE) choice = residents.place_of(choice);
    }
}

void ExpertCache::stream(ExpertLayer& layer, const std::vector<int32_t>& choices, int64_t tokens, ExpertLayer* next) {
    // What has not been read ahead by now is read only if the batch needs it.
    transfers->cancel();
    Residents& residents = *layer.residents;
    std::vector<int32_t> missing, present;
    for (const int32_t expert : residents.count(choices, tokens)) {
        (residents.place_of(expert) == Residents::NONE ? missing : present).push_back(expert);
    }
    const bool needs_most = 2 * missing.size() >= residents.absent().size();
    read_into_stream(layer, missing);
    for (const int32_t expert : present) {
        for (size_t i = 0; i < layer.parts.size(); ++i) {
            transfers->copy(layer.parts[i], layer.kept[i], residents.place_of(expert), layer.streamed[i], expert);
        }
    }
    transfers->finish();

    // A reply tends to choose the experts that its prompt chose, and those are in memory now.
    for (const int32_t expert : missing) {
        if (!residents.admit_if_worthier(expert)) break;
        for (size_t i = 0; i < layer.parts.size(); ++i) {
            transfers->copy(layer.parts[i], layer.streamed[i], expert, layer.kept[i], residents.place_of(expert));
        }
    }
    transfers->finish();

    // The next layer's choices are not known yet. If this layer needed most of its experts, so will that one.
    if (needs_most && next && next->stream != layer.stream) read_into_stream(*next, next->residents->absent());
}

void ExpertCache::read_into_stream(ExpertLayer& layer, const std::vector<int32_t>& experts) {
    ExpertStream& stream = *layer.stream;
    if (stream.holder != &layer) stream.parts_read = std::vector<std::atomic<size_t>>(layer.experts());
    stream.holder = &layer;
    for (const int32_t expert : experts) {
        std::atomic<size_t>& parts_read = stream.parts_read[expert];
        if (parts_read == layer.parts.size()) continue;
        parts_read = 0;
        for (size_t i = 0; i < layer.parts.size(); ++i) {
            transfers->read(layer.parts[i], expert, layer.streamed[i], expert, [&parts_read] { ++parts_read; });
        }
    }
}

}  // namespace engine
