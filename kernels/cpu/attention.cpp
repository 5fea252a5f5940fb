#include "attention.h"

#include <algorithm>

#include "attention-steps.h"
#include "ggml-impl.h"
#include "work.h"

namespace engine {
namespace {

/** A tile of cells is read and widened once for this many queries. */
constexpr int64_t MOST_QUERIES = 32;

constexpr ggml_fp16_t HIDDEN = 0xfc00;  // Minus infinity

/** The operands of GGML_OP_FLASH_ATTN_EXT. The last three may be null. */
struct Operands {
    const ggml_tensor *queries, *keys, *values, *mask, *sinks;
    /** For each slice, the cell that each column of the mask stands for, or -1. */
    const ggml_tensor* rows;
    float scale, alibi, softcap;

    explicit Operands(const ggml_tensor* node)
        : queries(node->src[0]),
          keys(node->src[1]),
          values(node->src[2]),
          mask(node->src[3]),
          sinks(node->src[4]),
          rows(node->src[5]),
          scale(ggml_get_op_params_f32(node, 0)),
          alibi(ggml_get_op_params_f32(node, 1)),
          softcap(ggml_get_op_params_f32(node, 2)) {}

    int64_t columns() const { return rows ? rows->ne[0] : keys->ne[1]; }
    int64_t heads_a_key() const { return queries->ne[2] / keys->ne[2]; }
    int64_t tile_floats() const { return TILE_CELLS * std::max(keys->ne[0], values->ne[0]); }
    int64_t floats_a_thread() const { return tile_floats() + MOST_QUERIES * values->ne[0]; }
};

template <class Element>
Element* row_of(const ggml_tensor* tensor, int64_t i1, int64_t i2, int64_t i3) {
    const size_t offset = i1 * tensor->nb[1] + i2 * tensor->nb[2] + i3 * tensor->nb[3];
    return reinterpret_cast<Element*>(static_cast<char*>(tensor->data) + offset);
}

/** One head of one token. */
struct Query {
    RunningSoftmax softmax;
    const float* vector;
    const ggml_fp16_t* mask;
    float* sums;
    float* result;
    /** Of the present tile. */
    Cells visible;
};

/** Some queries of a slice that share a head of keys and values. */
class QueryGroup {
  public:
    QueryGroup(const ggml_tensor* node, float* scratch, int64_t slice, int64_t key_head, int64_t first, int64_t count)
        : op_(node),
          tile_(scratch),
          slice_(slice),
          key_head_(key_head),
          rows_(op_.rows ? row_of<int32_t>(op_.rows, slice, 0, 0) : nullptr),
          end_(queries_ + count) {
        const ggml_tensor* mask = op_.mask;
        for (int64_t index = 0; index < count; ++index) {
            const int64_t token = (first + index) / op_.heads_a_key();
            const int64_t head = key_head * op_.heads_a_key() + (first + index) % op_.heads_a_key();
            Query& query = queries_[index];
            query.vector = row_of<float>(op_.queries, token, head, slice);
            query.mask = mask ? row_of<ggml_fp16_t>(mask, token, head % mask->ne[2], slice % mask->ne[3]) : nullptr;
            query.sums = scratch + op_.tile_floats() + index * op_.values->ne[0];
            query.result = row_of<float>(node, head, token, slice);
            // A sink is a score with no value.
            query.softmax.largest = op_.sinks ? static_cast<float*>(op_.sinks->data)[head] : -INFINITY;
            query.softmax.total = op_.sinks ? 1 : 0;
            std::fill_n(query.sums, op_.values->ne[0], 0.0f);
        }
    }

    void compute() {
        for (int64_t column = 0; column < op_.columns(); column += TILE_CELLS) add_tile(column);
        for (const Query& query : *this) {
            const float inverse = query.softmax.total == 0 ? 0 : 1 / query.softmax.total;
            for (int64_t at = 0; at < op_.values->ne[0]; ++at) query.result[at] = query.sums[at] * inverse;
        }
    }

    Query* begin() { return queries_; }
    Query* end() { return end_; }

  private:
    void add_tile(int64_t column) {
        const Cells present = _bzhi_u32(~0u, std::min<int64_t>(TILE_CELLS, op_.columns() - column));
        Cells needed = 0;
        for (Query& query : *this) {
            const __m512i biases = biases_of(query, column, present);
            query.visible = _mm512_mask_cmpneq_epi16_mask(present, biases, _mm512_set1_epi16(HIDDEN));
            needed |= query.visible;
        }
        if (!needed) return;
        widen_tile(op_.keys, column, needed);
        for (Query& query : *this) {
            if (!query.visible) continue;
            const __m512i biases = biases_of(query, column, present);
            query.softmax.add(scores_of(query, 0, _mm512_castsi512_si256(biases)),
                              scores_of(query, LANES, _mm512_extracti64x4_epi64(biases, 1)));
        }
        widen_tile(op_.values, column, needed);
        for (Query& query : *this) {
            if (query.visible) add_values(query.softmax, query.visible, tile_, op_.values->ne[0], query.sums);
        }
    }

    static __m512i biases_of(const Query& query, int64_t column, Cells present) {
        return query.mask ? _mm512_maskz_loadu_epi16(present, query.mask + column) : _mm512_setzero_si512();
    }

    __m512 scores_of(const Query& query, int first_cell, __m256i biases) const {
        const int64_t size = op_.keys->ne[0];
        __m512 scores = dot_keys(query.vector, tile_ + first_cell * size, size) * op_.scale;
        if (op_.softcap != 0) scores = soft_cap(scores, op_.softcap);
        return _mm512_mask_add_ps(_mm512_set1_ps(-INFINITY), query.visible >> first_cell, scores,
                                  _mm512_cvtph_ps(biases));
    }

    void widen_tile(const ggml_tensor* cache, int64_t column, Cells needed) const {
        const char* head = row_of<char>(cache, 0, key_head_, slice_ / (op_.queries->ne[3] / cache->ne[3]));
        const auto cell_at = [&](int64_t at) { return head + (rows_ ? rows_[at] : at) * int64_t(cache->nb[1]); };
        const size_t bytes = ggml_row_size(cache->type, cache->ne[0]);
        for (; needed; needed &= needed - 1) {
            const int cell = __builtin_ctz(needed);
            // A head's cells lie too far apart for the processor to fetch the next ones by itself.
            const char* ahead = cell_at(std::min(column + cell + TILE_CELLS, op_.columns() - 1));
            for (size_t at = 0; at < bytes; at += CACHE_LINE) _mm_prefetch(ahead + at, _MM_HINT_T1);
            widen_row(cache->type, cell_at(column + cell), cache->ne[0], tile_ + cell * cache->ne[0]);
        }
    }

    Query queries_[MOST_QUERIES];
    const Operands op_;
    float* tile_;
    int64_t slice_;
    int64_t key_head_;
    const int32_t* rows_;
    Query* end_;
};

}  // namespace

bool supports_attention(const ggml_tensor* node) {
    const Operands op(node);
    const auto is_ours = [](const ggml_tensor* cache) {
        return (cache->type == GGML_TYPE_F16 || cache->type == GGML_TYPE_Q8_0) && cache->ne[0] % LANES == 0 &&
               cache->nb[0] == ggml_type_size(cache->type);
    };
    return op.queries->type == GGML_TYPE_F32 && op.queries->nb[0] == sizeof(float) && is_ours(op.keys) &&
           is_ours(op.values) && op.keys->ne[2] == op.values->ne[2] && op.alibi == 0;
}

size_t attention_work_size(const ggml_tensor* node, int threads) {
    return CACHE_LINE + threads * Operands(node).floats_a_thread() * sizeof(float);
}

void compute_attention(const ggml_compute_params& params, ggml_tensor* node) {
    const Operands op(node);
    float* scratch = reinterpret_cast<float*>(aligned_scratch(params)) + params.ith * op.floats_a_thread();
    const int64_t key_heads = op.keys->ne[2], heads = key_heads * op.queries->ne[3];
    const int64_t queries = op.queries->ne[1] * op.heads_a_key();
    // Smaller groups read the same cells more often, which is still better than idle threads.
    const int64_t size = divide_up(queries, std::max(divide_up(queries, MOST_QUERIES), divide_up(params.nth, heads)));
    const int64_t groups = divide_up(queries, size);
    for (int64_t task = first_task(params); task < heads * groups; task = next_task(params)) {
        const int64_t head = task / groups, first = task % groups * size;
        QueryGroup(node, scratch, head / key_heads, head % key_heads, first, std::min(size, queries - first)).compute();
    }
}

}  // namespace engine
