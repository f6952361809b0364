#include <map>
#include <mutex>

#include "access_plans.h"
#include "compiler/compiled_plan.h"
#include "emulation/emulation.h"
#include "families.h"

namespace primref::cuda {

CudaBackend::CudaBackend(std::unique_ptr<Machine> machine)
    : Backend(machine->device == Device{} ? "cuda-emulated" : "cuda", machine->device, TrustsRules::yes),
      machine_(std::move(machine)),
      pending_checks_(std::make_unique<PendingChecks>(*this)) {
  const auto add = [&](std::string_view op, Kernel kernel) { add_kernel(op, std::move(kernel)); };
  add_indexing_kernels(add);
  add_bag_kernels(add);
  add_attention_kernels(add);
  add_product_kernels(add);
  add_transform_kernels(add);
  add_pointwise_kernels(add);
  add_reduction_kernels(add);
  add_simple_kernels(add);
  add_sort_kernels(add);
}

CudaBackend::~CudaBackend() = default;

void CudaBackend::report_errors() { pending_checks_->settle_all(); }
void CudaBackend::release_memory() { machine_->release_memory(); }

Storage CudaBackend::allocate(int64_t bytes) { return machine_->allocate(bytes); }

Storage CudaBackend::upload(Storage host) {
  Storage stored = allocate(host.bytes);
  if (host.bytes > 0) machine_->upload(stored.data.get(), host.data.get(), host.bytes);
  return stored;
}

Storage CudaBackend::download(Storage stored) {
  Storage host = Storage::on_host(stored.bytes);
  if (stored.bytes > 0) machine_->download(host.data.get(), stored.data.get(), stored.bytes);
  return host;
}

void* CudaBackend::stream() { return machine_->stream(); }
void CudaBackend::set_stream(void* stream) { machine_->set_stream(stream); }
void CudaBackend::make_wait(void* consumer_stream) { machine_->make_wait(consumer_stream); }

void CudaBackend::wait() {
  const std::shared_ptr<Signal> signal = machine_->new_own_signal();
  signal->mark();
  signal->was_raised();
}

const Target* CudaBackend::plan_target() const { return &compiler::compiled_target(); }
std::unique_ptr<Plan> CudaBackend::plan(const PlanRequest& request) { return compiler::compiled_plan(request, *this); }

bool CudaBackend::in_range(const Tensor& index, int64_t low, int64_t high) {
  if (same(index.numel(), 0)) return true;
  if (index.dtype() != DType::int32 && index.dtype() != DType::int64) return Backend::in_range(index, low, high);
  const std::shared_ptr<Signal> signal = machine_->new_signal();
  check_indices(*machine_, Access::of_index(index, low, high), signal->alarm());
  signal->mark();
  return !signal->was_raised();
}

void CudaBackend::run_plain_loop(Call& call) {
  Backend* host = options.host_fallback;
  if (host == nullptr) {
    fail(ErrorKind::unsupported, "the cuda backend has no kernel for {} on {}, and host fallback is off",
         call.op.name(), Value(call.args));
  }
  Args args;
  for (const Value& arg : call.args)
    args.push_back(arg.map([&](const Tensor& tensor) { return to_host(tensor); }, std::identity()));
  const Results results = EagerBuilder(*host).call(call.op, std::move(args));
  for (size_t i = 0; i < results.size(); ++i)
    copy_(call.builder, call.results[i].tensor(), from_host(results[i].tensor()));
}

CudaBackend& backend(int index) {
  static std::mutex mutex;
  // Never destroyed, because the CUDA runtime may shut down first.
  static auto& opened = *new std::map<int, std::unique_ptr<CudaBackend>>;
  const std::lock_guard lock(mutex);
  std::unique_ptr<CudaBackend>& found = opened[index];
  if (!found) found = std::make_unique<CudaBackend>(open_gpu(index));
  return *found;
}

CudaBackend& emulated_backend() {
  static CudaBackend& emulated = *new CudaBackend(emulated_machine());
  return emulated;
}

}  // namespace primref::cuda
