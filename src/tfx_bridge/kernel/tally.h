/* What module.c shares with the code for each instruction set. */
#include <stdint.h>

/* What one position's scores have shown so far. TALLY in tally.py has the same layout. */
typedef struct {
  double total;
  int64_t label, predicted, above, not_below;
  /* `above` counts the scores over `high`, and `not_below` those from `low` up. */
  float truth, low, high, best, second, best_margin;
} Tally;

/* The weight of a class on a unit is weights[class * class_step + unit * unit_step]. */
typedef struct {
  const float *weights, *bias;
  int64_t classes, units, class_step, unit_step;
} Layer;

typedef struct {
  /* Adds the scores of `count` classes, from the class `first` on. */
  void (*add_scores)(Tally *, const float *scores, int64_t first, int64_t count, int are_logits);
  /* Adds all of a layer's logits, for `count` positions. Returns 0 if memory ran out. */
  int (*add_layer)(Tally *, const float *states, int64_t count, const Layer *);
} Kernel;

/* The most classes that are reduced at once. Their scores stay in the first-level cache. */
enum { BLOCK = 512 };

extern const Kernel AVX2, AVX512;
