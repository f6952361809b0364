// The primitives, and typed helpers for calling them from rules. A helper whose call would change nothing returns its
// argument and calls nothing.
#pragma once

#include <primref/meta/dims.h>
#include <primref/meta/layout.h>
#include <primref/meta/overlap.h>
#include <primref/meta/promotion.h>
#include <primref/meta/scatter_checks.h>
#include <primref/prims/asserts.h>
#include <primref/prims/copies.h>
#include <primref/prims/creation.h>
#include <primref/prims/forms.h>
#include <primref/prims/indexing.h>
#include <primref/prims/pointwise.h>
#include <primref/prims/reductions.h>
#include <primref/prims/views.h>

namespace primref {

void define_prims(Registry& ops);

}  // namespace primref
