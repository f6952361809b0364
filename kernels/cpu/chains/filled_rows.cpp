// A chain that fills a new result. The sizes alone decide its blocks, and threads take them in turn.
#include <atomic>

#include "block_runner.h"
#include "kernels.h"

namespace primref::cpu {

std::optional<int64_t> fill_in_blocks(const Chain& chain, int64_t block_bytes) {
  if (chain.period < 2) return std::nullopt;
  const PreparedChain prepared(chain, block_bytes);
  // A last row that would be alone joins the block before it.
  const int64_t per_period = divide_up(chain.period - 1, prepared.block_rows);
  const int64_t blocks = chain.rows / chain.period * per_period;
  const auto threads = static_cast<int>(std::min<int64_t>(threads_for(prepared.traffic), blocks));
  // Neighbouring blocks go to one thread, so that it reads memory in long runs.
  constexpr int64_t kTurnsPerThread = 32;
  const int64_t turns = std::min(blocks, kTurnsPerThread * threads);
  std::atomic<int64_t> taken = 0;
  std::atomic<int64_t> scratch_bytes = prepared.scratch_bytes;
  run_tasks(threads, threads, [&](int64_t /*thread*/) {
    BlockRunner runner(prepared);
    scratch_bytes += runner.scratch_bytes();
    for (int64_t turn = taken++; turn < turns; turn = taken++) {
      const Range own = Range{0, blocks}.part(turn, turns);
      for (int64_t block = own.begin; block < own.end; ++block) {
        const int64_t start = block / per_period * chain.period;
        const int64_t first = start + block % per_period * prepared.block_rows;
        runner.run(Range{first, (block + 1) % per_period == 0 ? start + chain.period : first + prepared.block_rows});
      }
    }
  });
  return scratch_bytes;
}

}  // namespace primref::cpu
