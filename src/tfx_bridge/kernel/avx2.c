#include <immintrin.h>

#define KERNEL AVX2
#define TARGET __attribute__((target("avx2,fma")))
#define LANES 8
/* 12 of the 16 registers hold sums. */
#define ROWS 6

#define FOLD(name, join)                                                             \
  TARGET static inline float name(__m256 all) {                                      \
    __m128 half = join(_mm256_castps256_ps128(all), _mm256_extractf128_ps(all, 1));  \
    half = join(half, _mm_movehl_ps(half, half));                                    \
    return _mm_cvtss_f32(join(half, _mm_movehdup_ps(half)));                         \
  }
FOLD(LARGEST, _mm_max_ps)
FOLD(SUM, _mm_add_ps)
#define LARGER _mm256_max_ps
#define FLAGS(a, b, comparison) _mm256_movemask_ps(_mm256_cmp_ps(a, b, comparison))

#include "vectorized.h"
