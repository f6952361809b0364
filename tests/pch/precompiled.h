#include <primref/conform/case.h>
#include <primref/graph/graph.h>
#include <primref/prims/prims.h>

#include <random>

#include "../support/catch.h"
