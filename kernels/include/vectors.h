// Vectors of floats for the kernels that libllama runs on any x86-64 processor.
#pragma once

#include <cstdint>

#include "ggml.h"

namespace engine {

template <class Element, int LANES>
struct Vector {
    typedef Element Type __attribute__((vector_size(sizeof(Element) * LANES), aligned(sizeof(Element)), may_alias));
};

template <int LANES>
float sum_of(const typename Vector<float, LANES>::Type& lanes) {
    if constexpr (LANES == 4) {
        return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]);
    } else {
        const auto* halves = reinterpret_cast<const typename Vector<float, LANES / 2>::Type*>(&lanes);
        return sum_of<LANES / 2>(halves[0] + halves[1]);
    }
}

/**
 * `Kernel<LANES>::compute(node, thread, threads)` with the widest vectors that this processor has. The variant is
 * chosen by hand, since the compiler's own choice among clones needs a loader that Windows lacks.
 */
template <template <int> class Kernel>
class Variants {
  public:
    static ggml_custom_op_t widest() {
        if (__builtin_cpu_supports("avx512f")) return avx512;
        return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? avx2 : sse;
    }

  private:
    __attribute__((flatten)) static void sse(ggml_tensor* node, int thread, int threads, void*) {
        Kernel<4>::compute(node, thread, threads);
    }

    __attribute__((target("avx2,fma"), flatten)) static void avx2(ggml_tensor* node, int thread, int threads, void*) {
        Kernel<8>::compute(node, thread, threads);
    }

    __attribute__((target("avx512f,fma"), flatten)) static void avx512(ggml_tensor* node, int thread, int threads,
                                                                       void*) {
        Kernel<16>::compute(node, thread, threads);
    }
};

}  // namespace engine
