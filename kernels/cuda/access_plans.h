// The launches that carry out an access. Those that take a call check its indices and report on them.
#pragma once

#include "access.h"
#include "checks.h"

namespace primref::cuda {

void check_indices(Machine& machine, const Access& access, Alarm alarm);

/// From the indexed tensor to the plain one.
void gather(Call& call, Access access);
/// From the plain tensor to the indexed one, with the values that meet at an element combined.
void scatter(Call& call, Access access, Combine combine, bool include_self = true);

/// Whether positions that differ only along this dim can reach the same element of the indexed tensor. The indexed
/// tensor is assumed not to overlap itself.
inline bool can_collide(const Access::Dim& dim) { return dim.size > 1 && (dim.moves_an_index() || dim.indexed == 0); }

/// A scatter that sorts the writes by target, or adds them exactly, and so repeats bit for bit. It marks the signal.
void scatter_repeatably(Machine& machine, Access access, Combine combine, bool include_self, Signal& signal);

}  // namespace primref::cuda
