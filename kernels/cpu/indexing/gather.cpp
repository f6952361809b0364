#include <atomic>

#include "movers.h"
#include "repeated_runs.h"
#include "transfer.h"

namespace primref::cpu {

void gather(const Plan& plan, IndexCheck check) {
  if (plan.walk.count() == 0) return check();
  if (gather_repeated_runs(plan)) return;
  const int64_t size = size_of(plan.dtype);
  const bool fills_in_order = plan.run().strides[Plan::kDense] == plan.row().size;
  const Stores stores = fills_in_order ? stores_for(plan.walk.count() * size) : Stores::cached;
  std::atomic<bool> in_range = true;
  parallel_parts(plan.walk, plan.bytes_each(), [&](const Walk& part) {
    const auto copy_back = [&](const Batch& batch) {
      copy_batch({batch.from, batch.to, batch.count, batch.width, batch.upcoming}, size, stores);
    };
    const Plan own = plan.with(part);
    if (!for_each_batch(own, Destination::table_of(plan), copy_back, run_gatherer(own))) in_range = false;
    if (stores == Stores::streamed) finish_streaming();
  });
  if (!in_range) check();
}

}  // namespace primref::cpu
