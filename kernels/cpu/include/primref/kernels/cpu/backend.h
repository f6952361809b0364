#pragma once

#include <primref/runtime/backend.h>

namespace primref::cpu {

Backend& backend();

}  // namespace primref::cpu
