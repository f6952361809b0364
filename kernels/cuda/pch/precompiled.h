#include <primref/runtime/backend.h>

#include <map>
#include <mutex>
