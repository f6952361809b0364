#include <primref/prims/prims.h>
#include <primref/runtime/backend.h>
