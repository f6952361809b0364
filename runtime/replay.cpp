#include "replay.h"

#include <llvm/ADT/ScopeExit.h>
#include <primref/graph/effects.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>

#include "followers.h"

namespace primref {
namespace {

/// All results have memory at once during recording, and the inputs stay live until a replay's end. Nodes that compute
/// so much gain nothing anyway.
constexpr int64_t kMostBytes = 16 << 20;

void give_up_unless(bool is_possible) {
  if (!is_possible) fail(ErrorKind::unsupported, "the node cannot be replayed");
}

Tensor on_storage(const Tensor& layout, std::shared_ptr<Storage> storage) {
  return {layout.dtype(), layout.shape(), layout.strides(), layout.offset(), std::move(storage)};
}

bool is_concrete_tensor(const Value& value) {
  return value.get_if<Tensor>() != nullptr && value.tensor().is_concrete();
}

}  // namespace

Replay::Replay(const EagerBuilder& outer) : EagerBuilder(outer.backend(), outer.ops()) { fusion = outer.fusion; }

size_t Replay::append(llvm::ArrayRef<Node> with_followers, const Schedule::Step& step, const Frame& frame) {
  const size_t actions = actions_.size();
  const size_t inputs = inputs_.size();
  const size_t sizes = sizes_.size();
  try {
    return step.is_skipped ? 1 : record(with_followers, step, frame);
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::defect) throw;
    actions_.resize(actions);
    inputs_.resize(inputs);
    sizes_.resize(sizes);
    for (const Value& result : with_followers.front().results)
      result.for_each_tensor([&](const Tensor& tensor) { live_.erase(tensor.id()); });
    return 0;
  }
}

void Replay::free(llvm::ArrayRef<const void*> ids) {
  for (const void* id : ids) live_.erase(id);
}

size_t Replay::record(llvm::ArrayRef<Node> with_followers, const Schedule::Step& step, const Frame& frame) {
  const Node& node = with_followers.front();
  // A user's rule may hold data of its own, or do something else on each call.
  give_up_unless(builtin_ops().find(node.op->name()) == node.op.get());
  give_up_unless(!step.donates && !node.op->uses_addresses && node.op->regions.empty());
  if (step.is_direct_check) {
    const Tensor index = resolve(node.range_check->index, frame).tensor();
    const int64_t low = resolve(node.range_check->low, frame).size_if()->value();
    const int64_t high = resolve(node.range_check->high, frame).size_if()->value();
    add_action({index}, {}, [=, this] { give_up_unless(backend().in_range(index, low, high)); });
    return 1;
  }
  Args operands;
  const auto note_operand = [&](const Value& arg) { return operands.emplace_back(resolve(arg, frame)); };
  if (std::optional<FusedCalls> fused = fuse_followers(*this, with_followers, note_operand)) {
    add_action(operands, {fused->result}, std::move(fused->run));
    bind(with_followers[fused->count - 1].results.front(), fused->result, frame);
    return fused->count;
  }
  const Results results = call(*node.op, resolve(node.args, frame).get<Value::List>());
  give_up_unless(results.size() == node.results.size());
  for (const auto& [declared, result] : llvm::zip(node.results, results)) bind(declared, result, frame);
  return 1;
}

void Replay::bind(const Value& declared, const Value& result, const Frame& frame) {
  if (declared.is_none()) return;
  give_up_unless(declared.get_if<Tensor>() != nullptr && is_concrete_tensor(result));
  give_up_unless(same(unpack<Shape>(resolve(declared.tensor().shape(), frame)), result.tensor().shape()));
  require_recorded(result);
  live_[declared.tensor().id()] = {declared.tensor(), result.tensor()};
}

Value Replay::resolve(const Value& value, const Frame& frame) {
  const auto stand_in = [&](const Tensor& declared) {
    const auto [entry, is_new] = live_.try_emplace(declared.id());
    if (is_new) {
      const Tensor actual = frame.resolve(declared).tensor();
      // An entry without a declared value is an input, and so no output.
      entry->second.recorded = on_storage(actual, std::make_shared<Storage>(*actual.storage()));
      inputs_.push_back({declared, entry->second.recorded});
      known_.insert(entry->second.recorded.storage().get());
    }
    return entry->second.recorded;
  };
  const auto evaluated = [&](const Size& expression) {
    Size size = frame.symbols()(expression);
    give_up_unless(size.is_concrete());
    if (llvm::none_of(sizes_, [&](const auto& known) { return same(known.first, expression); }))
      sizes_.emplace_back(expression, size);
    return size;
  };
  return value.map_expressions(stand_in, evaluated);
}

bool Replay::is_input(const Storage* storage) const {
  return llvm::any_of(inputs_, [&](const StandIn& input) { return input.recorded.storage().get() == storage; });
}

/// A constant that a rule has made without a call would be lost with its memory.
void Replay::require_recorded(llvm::ArrayRef<Value> values) const {
  for (const Value& value : values)
    value.for_each_tensor([&](const Tensor& tensor) { give_up_unless(known_.contains(tensor.storage().get())); });
}

void Replay::add_action(const Args& operands, const Results& results, std::function<void()> perform) {
  Action action{std::move(perform)};
  const auto use = [&](const Tensor& tensor) {
    Storage* storage = action.uses.emplace_back(tensor.storage()).get();
    if (!tensor.has_data() || !known_.insert(storage).second) return;
    action.allocates.emplace_back(storage, storage->bytes);
    recorded_bytes_ += storage->bytes;
  };
  require_recorded(operands);
  for (const Value& operand : operands) operand.for_each_tensor(use);
  for (const Value& result : results) result.for_each_tensor(use);
  give_up_unless(recorded_bytes_ <= kMostBytes);
  actions_.push_back(std::move(action));
}

bool Replay::run_fused(Call& call) {
  if (!is_recording_) return EagerBuilder::run_fused(call);
  give_up_unless(!backend().may_fuse(call, fusion));
  return false;
}

void Replay::check_ranges(const Call& call) {
  if (!is_recording_) return EagerBuilder::check_ranges(call);
  if (!call.checks.ranges().empty()) add_action(call.args, {}, [call, this] { backend().check_ranges(call); });
}

void Replay::run_kernel(Call& call, const Kernel* kernel) {
  if (!is_recording_) return EagerBuilder::run_kernel(call, kernel);
  give_up_unless(call.op.regions.empty() && !call.op.uses_addresses);
  require_recorded(call.args);
  give_up_unless(llvm::all_of(call.results, [](const Value& one) { return one.is_none() || is_concrete_tensor(one); }));
  const auto keep_unwritten = [&](const Tensor& tensor) { give_up_unless(!is_input(tensor.storage().get())); };
  effects_of(call.op, call.args).for_each_changed(keep_unwritten);
  if (kernel == nullptr && !call.op.loop) {
    // A view needs no action. But `empty` has no loop either, and its result needs memory.
    const auto is_new = [&](const Value& one) {
      return !one.is_none() && !known_.contains(one.tensor().storage().get());
    };
    return llvm::any_of(call.results, is_new) ? add_action({}, call.results, [] {}) : void();
  }
  for (const Value& result : call.results) result.for_each_tensor(keep_unwritten);
  add_action(call.args, call.results, [call, kernel, planned = call.results, this]() mutable {
    // A kernel may leave a call to its rule, whose results are new tensors.
    const auto restore = llvm::make_scope_exit([&] { call.results = planned; });
    EagerBuilder::run_kernel(call, kernel);
    for (const auto& [wanted, given] : llvm::zip(planned, call.results)) {
      if (!wanted.is_none() && wanted.tensor().id() != given.tensor().id())
        copy_(*this, wanted.tensor(), given.tensor());
    }
  });
}

void Replay::finish() {
  is_recording_ = false;
  llvm::DenseSet<const Storage*> needed_later;
  for (const auto& [id, value] : live_) {
    if (!value.declared) continue;
    outputs_.push_back(value);
    needed_later.insert(value.recorded.storage().get());
  }
  for (const StandIn& input : inputs_) needed_later.insert(input.recorded.storage().get());
  for (Action& action : llvm::reverse(actions_)) {
    for (const std::shared_ptr<Storage>& storage : action.uses) {
      if (needed_later.insert(storage.get()).second) action.frees.push_back(storage.get());
      *storage = {};
    }
  }
  for (const StandIn& input : inputs_) *input.recorded.storage() = {};
  live_.shrink_and_clear();
  known_ = {};
}

bool Replay::suits(const Frame& frame) const {
  const auto has_layout = [&](const StandIn& input) { return same_layout(frame.at(input.declared), input.recorded); };
  const auto has_value = [&](const auto& size) { return same(frame.symbols()(size.first), size.second); };
  return llvm::all_of(inputs_, has_layout) && llvm::all_of(sizes_, has_value);
}

bool Replay::run(Frame& frame) {
  if (!suits(frame)) return false;
  for (const StandIn& input : inputs_) *input.recorded.storage() = *frame.at(input.declared).storage();
  const auto let_go = llvm::make_scope_exit([&] {
    for (const StandIn& input : inputs_) *input.recorded.storage() = {};
  });
  try {
    for (const Action& action : actions_) {
      for (const auto& [storage, bytes] : action.allocates) *storage = backend().allocate(bytes);
      action.perform();
      for (Storage* storage : action.frees) *storage = {};
    }
  } catch (const Error& error) {
    if (error.kind() == ErrorKind::defect) throw;
    for (const Action& action : actions_) {
      for (const auto& [storage, bytes] : action.allocates) *storage = {};
    }
    return false;
  }
  bind_outputs(frame);
  return true;
}

void Replay::bind_outputs(Frame& frame) const {
  // The next run fills the recorded storages again, so the outputs get storages of their own, or those of the inputs.
  llvm::SmallDenseMap<const Storage*, std::shared_ptr<Storage>, 8> homes;
  for (const auto& [declared, recorded] : outputs_) {
    std::shared_ptr<Storage>& home = homes[recorded.storage().get()];
    const auto is_viewed = [&, &view = recorded](const StandIn& input) { return input.recorded.shares_storage(view); };
    if (const auto viewed = llvm::find_if(inputs_, is_viewed); viewed != inputs_.end()) {
      home = frame.at(viewed->declared).storage();
    } else if (!home) {
      home = std::make_shared<Storage>(std::exchange(*recorded.storage(), {}));
    }
    frame.bind(declared, on_storage(recorded, home));
  }
}

}  // namespace primref
