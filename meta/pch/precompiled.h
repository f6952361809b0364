#include <primref/graph/builder.h>
