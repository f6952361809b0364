#define PRIMREF_PRECOMPILED

#include <vector>

#include "../device/dense/attention_tiles.h"
#include "grid.h"
#include "host_libraries.h"
#include "stream.h"

namespace primref::cuda {
namespace {

template <class Body>
void run_blocks(const Body& body, int64_t blocks) {
  std::vector<Quad> shared(Body::kSharedQuads);
  const auto run_thread = [](EmulatedThread* thread, const void* arguments) {
    running_thread = thread;
    const auto [own_body, own_shared] = static_cast<const KernelArguments<2>*>(arguments)->values;
    (*std::bit_cast<const Body*>(own_body))(std::bit_cast<Quad*>(own_shared));
  };
  auto* bytes = reinterpret_cast<char*>(shared.data());
  run_grid({Body::kThreads, 2, run_thread, bytes, bytes + shared.size() * sizeof(Quad)}, blocks, Body::kThreads,
           {std::bit_cast<uint64_t>(&body), std::bit_cast<uint64_t>(shared.data())});
}

}  // namespace

void attend_on_host(const Attend& call) {
  queue_on_host([call] { launch_attention(call, [](const auto& body, int64_t blocks) { run_blocks(body, blocks); }); });
}

}  // namespace primref::cuda
