#include <primref/core/elements.h>
#include <primref/prims/prims.h>
