#include <primref/prims/prims.h>
