#pragma once

#include <variant>

#include "bags.h"
#include "compact.h"
#include "convert.h"
#include "dense/plain_products.h"
#include "exact_sums.h"
#include "factories.h"
#include "fold.h"
#include "move.h"
#include "order.h"
#include "pointwise.h"
#include "reduce.h"
#include "rows.h"

namespace primref::cuda {

/// Every kernel's arguments. Each has a `launch(run)` that picks the body for them and calls `run(body, blocks)`, which
/// is to call `body(thread)` for each thread of that many blocks.
using Launch =
    std::variant<CheckIndices<uint32_t>, CheckIndices<uint64_t>, Move<uint32_t>, Move<uint64_t>, MakeEntries<uint32_t>,
                 MakeEntries<uint64_t>, FindRuns<uint32_t>, FindRuns<uint64_t>, Fold<uint32_t>, Fold<uint64_t>,
                 Compact<uint32_t>, Compact<uint64_t>, MoveRows, AddToLimbs, AddLimbsToTargets, PackMask, SurveyBags,
                 ReduceBags, PlainProduct, PlainConvolution, Fill, Pointwise, Where, Convert, Ramp<int64_t>,
                 Ramp<double>, Draw<float>, Draw<double>, Reduce, Scan<int64_t>, Scan<double>, Scan<ComplexOf<double>>,
                 MakeKeys<uint32_t>, MakeKeys<uint64_t>, KeyByLine<uint32_t>, KeyByLine<uint64_t>,
                 RankInLines<uint32_t>, RankInLines<uint64_t>, WriteInOrder<uint32_t>, WriteInOrder<uint64_t>>;

}  // namespace primref::cuda
