#include <primref/core/error.h>
#include <primref/core/scalar.h>
#include <primref/core/tensor.h>
