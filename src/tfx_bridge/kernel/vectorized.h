/* The product and the reduction, for the vectors of the file that includes this one.

   A NaN, or plus infinity, reaches `total` through the exponential. Nothing else looks for them. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "tally.h"

typedef float Floats __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint32_t Bits __attribute__((vector_size(4 * LANES)));

/* One pass of the product makes ROWS positions' logits for a panel of classes. */
enum { PANEL = 2 * LANES };
/* Rows of logits that are a power of two apart would compete for the same places in the cache. */
enum { STRIDE = BLOCK + 16 };
/* Longer sums are made in parts, as BLAS makes them, so that they round no worse. */
enum { MOST_TERMS = 256 };
/* A block's weights are packed, and should stay in the second-level cache. */
enum { PACKED_FLOATS = 1 << 16 };

#define ALL(value) ((value) - (Floats){0})
#define COUNT(a, b, comparison) __builtin_popcount(FLAGS(a, b, comparison))

static inline int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }

/* e^x = 2^n 2^f, for x <= 0, with a whole n and |f| <= 1/2. It is exactly 1 at 0. */
TARGET static inline Floats exponential(Floats x) {
  const float log2_e = 1.44269504f, rounder = 0x1.8p23f + 127;
  /* Nothing lower can change a sum that holds a 1. In this order, a NaN is kept. */
  x = LARGER(ALL(-80.f), x);
  Floats rounded = x * log2_e + rounder, f = x * log2_e - (rounded - rounder);
  /* Fitted for the least relative error, which is 1e-7. */
  Floats tail = 5.5507336e-2f + f * (9.671513e-3f + f * 1.3264727e-3f);
  return (1 + f * (0.693147f + f * (0.24022242f + f * tail))) * (Floats)((Bits)rounded << 23);
}

/* Notes a score that passes the second best. Of equal scores, the first stays the best. */
static inline void rank(Tally *tally, float score, int64_t class) {
  if (score > tally->best) {
    tally->second = tally->best, tally->best = score, tally->predicted = class;
  } else if (score > tally->second) {
    tally->second = score;
  }
}

TARGET static inline void add_scores(Tally *tally, const float *scores, int64_t first,
                                     int64_t count, int are_logits) {
  const Floats *vectors = (const Floats *)scores;
  const int64_t whole = count / PANEL * 2;
  const float before = tally->best;
  Floats peaks = ALL(-INFINITY), more_peaks = peaks, sums = {0};
  for (int64_t i = 0; i < whole; i += 2) {
    peaks = LARGER(vectors[i], peaks), more_peaks = LARGER(vectors[i + 1], more_peaks);
  }
  const float peak = LARGEST(LARGER(peaks, more_peaks));

  if (peak > tally->second) {
    for (int64_t i = 0; i < whole; i++) {
      if (FLAGS(vectors[i], ALL(tally->second), _CMP_GT_OQ)) {
        for (int64_t at = i * LANES; at < (i + 1) * LANES; at++) {
          rank(tally, scores[at], first + at);
        }
      }
    }
  }
  /* With the common words first, most blocks hold no rival of most labels. */
  int64_t above = 0, not_below = 0;
  if (peak >= tally->low) {
    for (int64_t i = 0; i < whole; i++) {
      above += COUNT(vectors[i], ALL(tally->high), _CMP_GT_OQ);
      not_below += COUNT(vectors[i], ALL(tally->low), _CMP_GE_OQ);
    }
  }
  for (int64_t at = whole * LANES; at < count; at++) {
    rank(tally, scores[at], first + at);
    above += scores[at] > tally->high, not_below += scores[at] >= tally->low;
  }
  tally->above += above, tally->not_below += not_below;

  /* While every logit is minus infinity, none may be taken from another. */
  const float best = tally->best > -FLT_MAX ? tally->best : -FLT_MAX;
  if (are_logits) {
    if (tally->best != before) tally->total *= exp((double)before - best);
    for (int64_t i = 0; i < whole; i += 2) {
      /* A model's output comes from memory, which would otherwise stand idle in this pass. */
      for (int at = 0; at < PANEL; at += 16) __builtin_prefetch(scores + BLOCK + i * LANES + at);
      sums += exponential(vectors[i] - best) + exponential(vectors[i + 1] - best);
    }
  } else {
    for (int64_t i = 0; i < whole; i += 2) sums += vectors[i] + vectors[i + 1];
  }
  tally->total += SUM(sums);
  for (int64_t at = whole * LANES; at < count; at++) {
    tally->total += are_logits ? expf(scores[at] - best) : scores[at];
  }
}

/* Adds `terms` units' products to a panel of `logits`, or with `is_first` puts them there. */
TARGET static inline void multiply(const float *states, const Floats *weights, int64_t terms,
                                   float *logits, int is_first, const Floats *bias) {
  Floats sums[ROWS][2];
#pragma GCC unroll 16
  for (int row = 0; row < ROWS; row++) sums[row][0] = sums[row][1] = (Floats){0};
  /* Unrolling this loop as well makes GCC run out of registers. */
  do {
    const Floats left = weights[0], right = weights[1];
#pragma GCC unroll 16
    for (int row = 0; row < ROWS; row++) {
      sums[row][0] += states[row] * left, sums[row][1] += states[row] * right;
    }
    states += ROWS, weights += 2;
  } while (--terms);
#pragma GCC unroll 32
  for (int i = 0; i < 2 * ROWS; i++) {
    Floats *out = (Floats *)(logits + i / 2 * STRIDE) + i % 2, sum = sums[i / 2][i % 2];
    if (!is_first) sum += *out;
    if (bias) sum += bias[i % 2];
    *out = sum;
  }
}

/* Writes one panel as [units + 1][PANEL], with the bias last. Missing classes are zeros. */
TARGET static void pack_panel(const Layer *layer, int64_t first, float *panel) {
  const int64_t count = least(PANEL, layer->classes - first);
  const float *weights = layer->weights + first * layer->class_step;
  if (count < PANEL) memset(panel, 0, (layer->units + 1) * PANEL * sizeof(float));
  for (int64_t unit = 0; unit < layer->units; unit++, panel += PANEL, weights += layer->unit_step) {
    if (layer->class_step == 1 && count == PANEL) {
      memcpy(panel, weights, PANEL * sizeof(float));
    } else {
      for (int64_t at = 0; at < count; at++) panel[at] = weights[at * layer->class_step];
    }
  }
  memcpy(panel, layer->bias + first, count * sizeof(float));
}

/* Writes the states as [count / ROWS][units][ROWS], with zeros to fill the last rows. */
static void pack_states(const float *states, int64_t count, int64_t units, float *packed) {
  for (int64_t first = 0; first < count; first += ROWS) {
    for (int64_t unit = 0; unit < units; unit++) {
      for (int64_t at = first; at < first + ROWS; at++) {
        *packed++ = at < count ? states[at * units + unit] : 0;
      }
    }
  }
}

TARGET static int add_layer(Tally *tallies, const float *states, int64_t count,
                            const Layer *layer) {
  const int64_t units = layer->units, panel_floats = (units + 1) * PANEL;
  const int64_t block = least(BLOCK, (PACKED_FLOATS / panel_floats + 1) * PANEL);
  float *logits;
  const int64_t floats = ROWS * STRIDE + block * (units + 1) + (count + ROWS) * units;
  if (posix_memalign((void **)&logits, 64, floats * sizeof(float))) return 0;
  float *panels = logits + ROWS * STRIDE, *packed = panels + block * (units + 1);
  pack_states(states, count, units, packed);

  for (int64_t first = 0; first < layer->classes; first += block) {
    const int64_t classes = least(block, layer->classes - first);
    for (int64_t at = 0; at < classes; at += PANEL) {
      pack_panel(layer, first + at, panels + at * (units + 1));
    }
    for (int64_t position = 0; position < count; position += ROWS) {
      for (int64_t unit = 0; unit < units; unit += MOST_TERMS) {
        const int64_t terms = least(MOST_TERMS, units - unit);
        for (int64_t at = 0; at < classes; at += PANEL) {
          const Floats *panel = (const Floats *)(panels + at * (units + 1));
          multiply(packed + position * units + unit * ROWS, panel + 2 * unit, terms, logits + at,
                   unit == 0, unit + terms == units ? panel + 2 * units : NULL);
        }
      }
      for (int64_t row = 0; row < least(ROWS, count - position); row++) {
        Tally *tally = tallies + position + row;
        /* A label's logit was needed before its block came, and there must not be two of it. */
        if (first <= tally->label && tally->label < first + classes) {
          logits[row * STRIDE + tally->label - first] = tally->truth;
        }
        add_scores(tally, logits + row * STRIDE, first, classes, 1);
      }
    }
  }
  free(logits);
  return 1;
}

const Kernel KERNEL = {add_scores, add_layer};
