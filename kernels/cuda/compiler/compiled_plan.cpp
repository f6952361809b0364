#include "compiled_plan.h"

#include <primref/prims/prims.h>
#include <primref/runtime/eager_builder.h>

#include <list>

#include "steps.h"

namespace primref::cuda::compiler {
namespace {

/// With fewer steps, a replay saves less than it costs.
constexpr size_t kFewestRecorded = 4;
/// An allocator takes turns among a few addresses.
constexpr size_t kMostRecordings = 8;
/// Recording costs as much as a few replays save, so the same addresses must first have come up this many times.
constexpr int kRunsBeforeRecording = 2;
/// A recording holds on to the scratch memory of ordinary kernels. A plan that moves more bytes than this is not
/// limited by its launches anyway.
constexpr int64_t kMostRecordedBytes = 32 << 20;

/// The bytes that ordinary kernels take and give, which their scratch memory is in proportion to.
int64_t ordinary_bytes(const Steps& steps) {
  int64_t bytes = 0;
  for (const Step& step : steps.all) {
    if (!step.call || step.library) continue;
    // An update touches only a part of its first operand, which is also its result.
    const bool updates = step.call->updates;
    for (const Window& window : llvm::drop_begin(step.call->operands, updates ? 1 : 0))
      bytes += count_of(window.shape) * size_of(window.dtype);
    bytes += updates ? 0 : step.result_bytes;
  }
  return bytes;
}

/// The memory of one run, and the queueing of its steps.
class Execution {
 public:
  Execution(const Steps& steps, CudaBackend& backend, llvm::ArrayRef<Tensor> inputs, llvm::ArrayRef<Tensor> outputs,
            Alarm alarm)
      : steps_(steps), backend_(backend), inputs_(inputs), outputs_(outputs), alarm_(alarm) {
    if (steps.arena_bytes > 0) arena_ = backend.allocate(steps.arena_bytes);
  }

  /// Every address that a recording of the steps would bake in.
  std::vector<const void*> addresses() const {
    std::vector<const void*> all{arena_.data.get(), alarm_.on_device};
    for (const Tensor& tensor : llvm::concat<const Tensor>(inputs_, outputs_))
      all.push_back(tensor ? tensor.data() : nullptr);
    return all;
  }

  void queue(llvm::ArrayRef<Step> steps, Plan::Listener listener = {}) {
    for (const Step& step : steps) {
      for (const Buffer* buffer : step.allocates) loose_[buffer->position] = backend_.allocate(buffer->bytes);
      step.function ? launch(step) : step.library ? call_library(step) : call_kernels(*step.call);
      for (const Buffer* buffer : step.frees) loose_.erase(buffer->position);
      if (listener) listener(step.description, step.result_bytes);
    }
  }

  void forget_loose_buffers() { loose_.clear(); }

 private:
  std::byte* address_of(const Buffer& buffer) const {
    if (buffer.kind == Buffer::Kind::arena) return arena_.data.get() + steps_.arena_offsets[buffer.position];
    if (buffer.kind == Buffer::Kind::loose) return loose_.at(buffer.position).data.get();
    return (buffer.kind == Buffer::Kind::input ? inputs_ : outputs_)[buffer.position].data();
  }
  std::byte* address_of(const Window& window) const {
    return address_of(*window.buffer) + window.offset * size_of(window.dtype);
  }

  Tensor tensor_at(const Window& window) const {
    const Buffer& buffer = *window.buffer;
    if (buffer.kind == Buffer::Kind::loose) return window.on(loose_.at(buffer.position));
    // The run outlives the tensor, so the tensor need not own its memory.
    return window.on({{std::shared_ptr<void>(), address_of(buffer)}, buffer.bytes, backend_.device()});
  }

  void launch(const Step& step) const {
    llvm::SmallVector<uint64_t, 16> words;
    for (const KernelSource::Argument& argument : step.kernel.arguments) {
      if (const auto* address = std::get_if<KernelSource::Address>(&argument)) {
        words.push_back(reinterpret_cast<uint64_t>(address_of(*address->buffer) + address->byte_offset));
      } else if (const auto* number = std::get_if<uint64_t>(&argument)) {
        words.push_back(*number);
      } else {
        words.append(
            {reinterpret_cast<uint64_t>(alarm_.on_device), reinterpret_cast<uint64_t>(alarm_.on_host), alarm_.ticket});
      }
    }
    step.function->launch(step.kernel.blocks, step.kernel.threads, words);
  }

  void call_library(const Step& step) const {
    llvm::SmallVector<void*, 5> tensors;
    for (const Window& window : llvm::concat<const Window>(step.call->results, step.call->operands))
      tensors.push_back(address_of(window));
    step.library->run(tensors, step.workspace != nullptr ? address_of(*step.workspace) : nullptr);
  }

  void call_kernels(const ExternalCall& call) {
    Tensors operands;
    for (const Window& window : call.operands) operands.push_back(tensor_at(window));
    EagerBuilder builder(backend_);
    const Tensors results = call.compute(builder, operands);
    if (call.updates) return;
    for (const auto& [window, result] : llvm::zip(call.results, results)) {
      if (window.buffer->kind == Buffer::Kind::loose) {
        const bool fits = has_strides(result, to_shape(window.strides)) && same(result.offset(), 0) &&
                          Plan::alignment_of(result) == kWidestAccess;
        loose_[window.buffer->position] = fits ? *result.storage() : backend_.allocate(window.buffer->bytes);
        if (fits) continue;
      }
      copy_(builder, tensor_at(window), result);
    }
  }

  const Steps& steps_;
  CudaBackend& backend_;
  llvm::ArrayRef<Tensor> inputs_;
  llvm::ArrayRef<Tensor> outputs_;
  Alarm alarm_;
  Storage arena_;
  std::map<size_t, Storage> loose_;
};

class CompiledPlan final : public Plan {
 public:
  CompiledPlan(const PlanRequest& request, CudaBackend& backend)
      : backend_(backend), steps_(request, backend.machine()) {
    // A scatter checks even indices that were promised to be in range, and its alarm must not silence later runs.
    waits_ = steps_.checking > 0 ||
             llvm::any_of(steps_.all, [](const Step& step) { return step.call && step.call->updates; });
    // A replay would draw the same numbers again.
    may_record_ = !steps_.draws && steps_.all.size() >= kFewestRecorded && ordinary_bytes(steps_) <= kMostRecordedBytes;
  }

  bool run(llvm::ArrayRef<Tensor> inputs, llvm::ArrayRef<Tensor> outputs, Listener listener) override {
    Machine& machine = backend_.machine();
    // A recording keeps the kernels that the option has chosen.
    if (const bool atomics = backend_.options.atomics; std::exchange(has_used_atomics_, atomics) != atomics)
      replays_.clear();
    if (!signal_) signal_ = machine.new_own_signal();
    {
      const SharedAlarm shared(signal_->alarm());
      Execution execution(steps_, backend_, inputs, outputs, signal_->alarm());
      const Replay* replay = may_record_ && !listener ? replay_for(execution) : nullptr;
      if (listener) listener("", 0);
      for (const size_t phase : {0, 1}) {
        const bool replays = replay != nullptr && replay->phases[phase] != nullptr;
        replays ? replay->phases[phase]->replay() : execution.queue(steps_of(phase), listener);
        if (phase == 0 && waits_) signal_->mark();
      }
    }
    if (!waits_ || !signal_->was_raised()) return true;
    // A raised alarm stays raised, and the recordings have its ticket baked in. So the next run needs a new signal and
    // new recordings.
    signal_ = nullptr;
    replays_.clear();
    return false;
  }

 private:
  struct Replay {
    std::vector<const void*> addresses;
    int runs = 0;
    /// The checks, and the rest. The host waits only for the first.
    std::array<std::unique_ptr<Recording>, 2> phases;
  };

  llvm::ArrayRef<Step> steps_of(size_t phase) const {
    const llvm::ArrayRef<Step> all = steps_.all;
    return phase == 0 ? all.take_front(steps_.checking) : all.drop_front(steps_.checking);
  }

  /// Null unless the same addresses have come before.
  const Replay* replay_for(Execution& execution) {
    std::vector<const void*> addresses = execution.addresses();
    const auto found = llvm::find_if(replays_, [&](const Replay& replay) { return replay.addresses == addresses; });
    if (found == replays_.end()) {
      if (replays_.size() == kMostRecordings) replays_.pop_back();
      replays_.push_front({std::move(addresses), 1});
      return nullptr;
    }
    replays_.splice(replays_.begin(), replays_, found);
    if (found->runs > kRunsBeforeRecording) return &*found;
    if (++found->runs <= kRunsBeforeRecording) return nullptr;
    for (const size_t phase : {0, 1}) {
      if (steps_of(phase).empty()) continue;
      found->phases[phase] = backend_.machine().record([&] { execution.queue(steps_of(phase)); });
      may_record_ = may_record_ && found->phases[phase] != nullptr;
    }
    execution.forget_loose_buffers();
    if (!may_record_) replays_.clear();
    return may_record_ ? &*found : nullptr;
  }

  CudaBackend& backend_;
  Steps steps_;
  bool has_used_atomics_ = false;
  bool may_record_;
  bool waits_;
  std::shared_ptr<Signal> signal_;
  /// The most recently used comes first.
  std::list<Replay> replays_;
};

}  // namespace

std::unique_ptr<Plan> compiled_plan(const PlanRequest& request, CudaBackend& backend) {
  return std::make_unique<CompiledPlan>(request, backend);
}

}  // namespace primref::cuda::compiler
