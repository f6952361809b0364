// Gathers in which every run picks the same single elements, as a flip, a roll or a pad along the last dim does. The
// indices are resolved once, and those that count up or down by one become copies of a stretch.
#pragma once

#include "plan.h"

namespace primref::cpu {

/// Returns false, with nothing done, for any other plan or if an index is out of range.
bool gather_repeated_runs(const Plan& plan);

}  // namespace primref::cpu
