/* Iterative closest points in the plane: the rigid motion that lays one cloud on another. */
#include "knn.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const knn_api *knn;

typedef struct {
    double angle, x, y;
} motion;

static void move(const double *points, int64_t count, motion by, double *moved)
{
    double c = cos(by.angle), s = sin(by.angle);
    for (int64_t i = 0; i < 2 * count; i += 2) {
        moved[i] = c * points[i] - s * points[i + 1] + by.x;
        moved[i + 1] = s * points[i] + c * points[i + 1] + by.y;
    }
}

/* The least-squares motion from each point to its match. */
static motion best_motion(const double *points, int64_t count, const double *target,
                          const int64_t *matches)
{
    double from[2] = {0, 0}, to[2] = {0, 0}, turned[2], dot = 0, cross = 0;
    for (int64_t i = 0; i < count; i++)
        for (int j = 0; j < 2; j++) {
            from[j] += points[2 * i + j] / count;
            to[j] += target[2 * matches[i] + j] / count;
        }
    for (int64_t i = 0; i < count; i++) {
        double ax = points[2 * i] - from[0], ay = points[2 * i + 1] - from[1];
        double bx = target[2 * matches[i]] - to[0], by = target[2 * matches[i] + 1] - to[1];
        dot += ax * bx + ay * by;
        cross += ax * by - ay * bx;
    }
    motion turn = {atan2(cross, dot), 0, 0};
    move(from, 1, turn, turned);
    return (motion){turn.angle, to[0] - turned[0], to[1] - turned[1]};
}

/* Needs no GIL. Leaves the moved source in `moved`, and its distances to the target in `gaps`. */
static knn_status iterate(knn_rows source, knn_rows target, int rounds, motion *found,
                          double *moved, double *gaps)
{
    knn_rows queries = {moved, source.count, 2, KNN_FLOAT64};
    knn_index *index = NULL;
    int64_t *matches = malloc(source.count * sizeof *matches);
    knn_status status = matches ? knn->build(&target, NULL, KNN_KD_TREE, 0, &index) : KNN_NO_MEMORY;
    for (int round = 0; status == KNN_OK; round++) {
        move(source.data, source.count, *found, moved);
        status = knn->query(index, &queries, 1, INFINITY, gaps, matches);
        if (status != KNN_OK || round >= rounds)
            break;
        *found = best_motion(source.data, source.count, target.data, matches);
    }
    knn->free_index(index);
    free(matches);
    return status;
}

/* A converter for PyArg_ParseTuple, which calls it with NULL to undo it. */
static int as_cloud(PyObject *array, Py_buffer *view)
{
    if (array && PyObject_GetBuffer(array, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT) < 0)
        return 0;
    if (array && view->ndim == 2 && view->len && view->shape[1] == 2 && !strcmp(view->format, "d"))
        return Py_CLEANUP_SUPPORTED;
    if (array)
        PyErr_SetString(PyExc_ValueError, "A cloud must be a float64 array of shape (n, 2).");
    PyBuffer_Release(view);
    return 0;
}

static PyObject *align(PyObject *module, PyObject *arguments)
{
    Py_buffer source, target;
    int rounds = 50;
    (void)module;
    if (!PyArg_ParseTuple(arguments, "O&O&|i", as_cloud, &source, as_cloud, &target, &rounds))
        return NULL;
    PyObject *result = NULL, *moved = PyBytes_FromStringAndSize(NULL, source.len);
    PyObject *gaps = moved ? PyBytes_FromStringAndSize(NULL, source.len / 2) : NULL;
    if (gaps) {
        double *moved_values = (double *)PyBytes_AsString(moved);
        double *gap_values = (double *)PyBytes_AsString(gaps);
        motion found = {0, 0, 0};
        knn_status status;
        Py_BEGIN_ALLOW_THREADS
        status = iterate((knn_rows){source.buf, source.shape[0], 2, KNN_FLOAT64},
                         (knn_rows){target.buf, target.shape[0], 2, KNN_FLOAT64}, rounds, &found,
                         moved_values, gap_values);
        Py_END_ALLOW_THREADS
        if (status == KNN_OK)
            result = Py_BuildValue("(ddd)OO", found.angle, found.x, found.y, moved, gaps);
        else
            PyErr_SetString(PyExc_ValueError, knn->message(status));
    }
    Py_XDECREF(moved);
    Py_XDECREF(gaps);
    PyBuffer_Release(&source);
    PyBuffer_Release(&target);
    return result;
}

static PyMethodDef methods[] = {
    {"align", align, METH_VARARGS,
     "align(source, target, rounds=50)\n--\n\n"
     "Return (angle, x, y), then as float64 bytes the moved source and its distances to target."},
    {NULL, NULL, 0, NULL},
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "align", .m_methods = methods};

PyMODINIT_FUNC PyInit_align(void)
{
    knn = knn_import();
    return knn ? PyModule_Create(&definition) : NULL;
}
