#include <primref/conform/case.h>
#include <primref/io/graph_io.h>
