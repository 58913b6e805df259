#include <immintrin.h>

#define KERNEL AVX512
#define TARGET __attribute__((target("avx512f")))
#define LANES 16
/* 24 of the 32 registers hold sums. */
#define ROWS 12

#define LARGER _mm512_max_ps
#define LARGEST _mm512_reduce_max_ps
#define SUM _mm512_reduce_add_ps
#define FLAGS(a, b, comparison) _mm512_cmp_ps_mask(a, b, comparison)

#include "vectorized.h"
