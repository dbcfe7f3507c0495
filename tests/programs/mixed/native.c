// A Python extension. Tests find lines by their "@" markers.
#include <Python.h>

static long twice(long value) {
  long doubled = value * 2;  // @twice
  return doubled;
}

static PyObject* scale(PyObject* self, PyObject* number) {
  long value = PyLong_AsLong(number);
  long scaled = twice(value);  // @scale
  return PyLong_FromLong(scaled);  // @scale_return
}

static PyObject* refuse(PyObject* self, PyObject* nothing) {
  PyErr_SetString(PyExc_KeyError, "from C");
  return NULL;  // @refuse
}

static PyObject* call(PyObject* self, PyObject* function) {
  PyObject* result = PyObject_CallObject(function, NULL);  // @call
  return result;
}

static PyObject* spin(PyObject* self, PyObject* nothing) {
  volatile int is_done = 0;
  while (!is_done) {}  // @spin
  Py_RETURN_NONE;
}

static PyObject* crash(PyObject* self, PyObject* nothing) {
  *(volatile int*)16 = 1;  // @crash
  Py_RETURN_NONE;
}

// For ctypes, which lets go of the GIL, and takes the result from a floating-point register.
double halve(double value) {
  return value / 2;  // @halve
}

int is_reading;

void halve_input(void) {
  is_reading = 1;
  halve(getchar());
}

static PyMethodDef methods[] = {
    {"scale", scale, METH_O},    {"refuse", refuse, METH_NOARGS}, {"call", call, METH_O},
    {"spin", spin, METH_NOARGS}, {"crash", crash, METH_NOARGS},   {NULL},
};
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "native", NULL, -1, methods};

PyMODINIT_FUNC PyInit_native(void) { return PyModule_Create(&module); }
