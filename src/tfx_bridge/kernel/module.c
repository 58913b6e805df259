/* The Python module. It checks every size and index, and then works without Python's lock. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <math.h>

#include "tally.h"

static const Kernel *kernel_named(const char *name) {
  if (!strcmp(name, "AVX-512") && __builtin_cpu_supports("avx512f")) return &AVX512;
  int has_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  return !strcmp(name, "AVX2") && has_avx2 ? &AVX2 : NULL;
}

static int are_below(const Py_buffer *indices, int64_t count, int64_t limit) {
  const int64_t *values = indices->buf;
  if (indices->len != count * (int64_t)sizeof(int64_t)) return 0;
  for (int64_t at = 0; at < count; at++) {
    if (values[at] < 0 || values[at] >= limit) return 0;
  }
  return 1;
}

static Tally empty_tally(int64_t label, float truth, float margin) {
  return (Tally){.label = label, .truth = truth, .low = truth - margin, .high = truth + margin,
                 .best = -INFINITY, .second = -INFINITY};
}

/* Returns one class's logit, and sets `size` to the sum of its terms' magnitudes. */
static float logit_of(const Layer *layer, const float *state, int64_t class, float *size) {
  const float *weights = layer->weights + class * layer->class_step;
  double sum = layer->bias[class], magnitudes = fabs(sum);
  for (int64_t unit = 0; unit < layer->units; unit++) {
    double term = (double)state[unit] * weights[unit * layer->unit_step];
    sum += term, magnitudes += fabs(term);
  }
  *size = magnitudes;
  return sum;
}

static int tally_layer(const Kernel *kernel, Tally *tallies, int64_t count, const float *states,
                       const int64_t *labels, const Layer *layer, float rounding, float slack) {
  float size;
  for (int64_t at = 0; at < count; at++) {
    float truth = logit_of(layer, states + at * layer->units, labels[at], &size);
    tallies[at] = empty_tally(labels[at], truth, rounding * size + slack);
  }
  if (!kernel->add_layer(tallies, states, count, layer)) return 0;
  for (int64_t at = 0; at < count; at++) {
    logit_of(layer, states + at * layer->units, tallies[at].predicted, &size);
    tallies[at].best_margin = rounding * size + slack;
  }
  return 1;
}

static Tally tally_row(const Kernel *kernel, const float *scores, int64_t classes, int64_t label,
                       int are_logits) {
  Tally tally = empty_tally(label, scores[label], 0);
  for (int64_t first = 0; first < classes; first += BLOCK) {
    int64_t count = classes - first < BLOCK ? classes - first : BLOCK;
    kernel->add_scores(&tally, scores + first, first, count, are_logits);
  }
  if (are_logits && tally.best == -INFINITY) tally.total = NAN;
  return tally;
}

static PyObject *outcome(int is_valid, int had_memory) {
  if (!is_valid) return PyErr_Format(PyExc_ValueError, "The kernel's arguments do not agree.");
  return had_memory ? Py_NewRef(Py_None) : PyErr_NoMemory();
}

static PyObject *of_layer(PyObject *self, PyObject *arguments) {
  const char *name;
  Py_buffer out, states, labels, weights, bias;
  int class_axis, had_memory = 1;
  float rounding, slack;
  if (!PyArg_ParseTuple(arguments, "sw*y*y*y*y*pff", &name, &out, &states, &labels, &weights, &bias,
                        &class_axis, &rounding, &slack)) {
    return NULL;
  }
  const Kernel *kernel = kernel_named(name);
  const int64_t count = out.len / sizeof(Tally), classes = bias.len / sizeof(float);
  const int64_t units = classes ? weights.len / bias.len : 0;
  const Layer layer = {weights.buf, bias.buf, classes, units, class_axis ? 1 : units,
                       class_axis ? classes : 1};
  const int is_valid = kernel && units && weights.len == units * bias.len &&
                       states.len == count * units * (int64_t)sizeof(float) &&
                       are_below(&labels, count, classes);
  if (is_valid) {
    Py_BEGIN_ALLOW_THREADS;
    had_memory =
        tally_layer(kernel, out.buf, count, states.buf, labels.buf, &layer, rounding, slack);
    Py_END_ALLOW_THREADS;
  }
  PyBuffer_Release(&out), PyBuffer_Release(&states), PyBuffer_Release(&labels);
  PyBuffer_Release(&weights), PyBuffer_Release(&bias);
  return outcome(is_valid, had_memory);
}

static PyObject *of_scores(PyObject *self, PyObject *arguments) {
  const char *name;
  Py_buffer out, scores, positions, labels;
  Py_ssize_t classes;
  int are_logits;
  if (!PyArg_ParseTuple(arguments, "sw*y*ny*y*p", &name, &out, &scores, &classes, &positions,
                        &labels, &are_logits)) {
    return NULL;
  }
  const Kernel *kernel = kernel_named(name);
  const int64_t count = out.len / sizeof(Tally);
  const int is_valid = kernel && classes > 0 && are_below(&labels, count, classes) &&
                       are_below(&positions, count, scores.len / sizeof(float) / classes);
  if (is_valid) {
    Py_BEGIN_ALLOW_THREADS;
    for (int64_t at = 0; at < count; at++) {
      const float *row = (float *)scores.buf + ((int64_t *)positions.buf)[at] * classes;
      const int64_t label = ((int64_t *)labels.buf)[at];
      ((Tally *)out.buf)[at] = tally_row(kernel, row, classes, label, are_logits);
    }
    Py_END_ALLOW_THREADS;
  }
  PyBuffer_Release(&out), PyBuffer_Release(&scores);
  PyBuffer_Release(&positions), PyBuffer_Release(&labels);
  return outcome(is_valid, 1);
}

static PyObject *supports(PyObject *self, PyObject *name) {
  const char *text = PyUnicode_AsUTF8(name);
  return text ? PyBool_FromLong(kernel_named(text) != NULL) : NULL;
}

static PyMethodDef METHODS[] = {
    {"of_layer", of_layer, METH_VARARGS, NULL},
    {"of_scores", of_scores, METH_VARARGS, NULL},
    {"supports", supports, METH_O, NULL},
    {NULL},
};
static struct PyModuleDef MODULE = {PyModuleDef_HEAD_INIT, "_compiled", NULL, 0, METHODS};

PyMODINIT_FUNC PyInit__compiled(void) {
  PyObject *module = PyModule_Create(&MODULE);
  if (module && PyModule_AddIntConstant(module, "SOURCE_CHECKSUM", SOURCE_CHECKSUM)) {
    Py_CLEAR(module);
  }
  return module;
}
