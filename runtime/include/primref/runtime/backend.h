// The interface of a built-in backend. A subclass adds the kernels that it has.
//
//   void negate(const Result& out, const Tensor& self);
//
//   struct MyBackend : Backend {
//     MyBackend() : Backend("mine") { add_kernel("neg", {negate}); }
//   };
#pragma once

#include <llvm/ADT/DenseMap.h>
#include <primref/graph/range_check.h>
#include <primref/graph/registry.h>
#include <primref/runtime/chain.h>

namespace primref {

class Plan;
struct PlanRequest;
struct Target;

/// A backend's own way to compute an op. When it runs, the meta rule has passed, the indices have been checked, no
/// argument overlaps the one being written, and each new result whose shape is known has been allocated in its planned
/// layout. A result whose shape depends on data is the kernel's to allocate and return.
struct Kernel {
  Stage run;
  /// Null if the kernel takes every call. A call that the kernel declines goes to the op's rule or plain loop.
  bool (*accepts)(const Call&) = nullptr;
  /// The kernel checks the ranges in `call.checks` itself, before it writes to an argument, and calls `check_ranges`
  /// to report an index that is outside.
  bool checks_ranges = false;
};

/// Several calls as one kernel. It can run again and again, on whatever memory the calls' tensors have by then.
struct FusedCalls {
  size_t count;
  /// The planned first result of the last call, which the caller allocates.
  Tensor result;
  std::function<void()> run;
};

/// How a family of kernels adds itself to a backend's table.
using AddKernel = llvm::function_ref<void(std::string_view op, Kernel kernel)>;

/// A table from op to kernel. A ref without a kernel runs by its rule, and a prim without a kernel by its plain loop.
/// So this base class, whose table is empty, is the reference backend. Several threads may use a backend at once.
class Backend {
 public:
  /// Whether the indices that rules make go unchecked. The reference checks them, so that a faulty rule shows.
  enum class TrustsRules : bool { no, yes };

  explicit Backend(std::string name, Device device = {}, TrustsRules trust = TrustsRules::no)
      : name_(std::move(name)), device_(device), trust_(trust) {}
  Backend(const Backend&) = delete;
  virtual ~Backend() = default;

  const std::string& name() const { return name_; }
  Device device() const { return device_; }
  /// Null if no kernel takes the call.
  const Kernel* kernel_for(const Call& call) const;
  bool has_kernel(const Op& op) const { return kernels_.count(&op) != 0; }
  bool trusts_rules() const { return trust_ == TrustsRules::yes; }

  virtual Storage allocate(int64_t bytes) { return Storage::on_host(bytes); }
  /// Moves bytes between the host and the backend's device. A host backend copies nothing.
  virtual Storage upload(Storage host) { return host; }
  virtual Storage download(Storage stored) { return stored; }

  /// The stream on which the calling thread's work is queued. The host has none.
  virtual void* stream() { return nullptr; }
  virtual void set_stream(void* /*stream*/) {}
  /// Makes another stream wait for the work that the calling thread has queued so far.
  virtual void make_wait(void* /*consumer_stream*/) {}
  /// Returns when the work that the calling thread has queued is done.
  virtual void wait() {}

  /// Whether every element of an integer tensor lies in [low, high).
  virtual bool in_range(const Tensor& index, int64_t low, int64_t high);
  /// May do `self[to] += table[from]`, on dim 0, without a copy of the rows. False if it has left `self` alone.
  virtual bool add_gathered(const Tensor& /*self*/, const Tensor& /*to*/, const Tensor& /*table*/,
                            const Tensor& /*from*/) {
    return false;
  }
  virtual bool runs_chains() const { return false; }
  /// Returns the bytes of scratch memory used. A backend that declines the chain returns nothing, and must have written
  /// nothing. No index has been checked. After a refusal the executor runs the nodes one by one, for the exact error.
  virtual std::optional<int64_t> run_chain(const Chain& /*chain*/, const Fusion& /*fusion*/) { return std::nullopt; }
  /// Whether `run_fused` may take this call of a ref. The meta rule may not have run.
  virtual bool may_fuse(const Call& /*call*/, const Fusion& /*fusion*/) const { return false; }
  /// Lets the backend compute a ref without a kernel more quickly than by calling the rule's ops one by one. No index
  /// has been checked. Returns false if the backend declines the call after all.
  virtual bool run_fused(Call& /*call*/, const Fusion& /*fusion*/) { return false; }
  /// Whether `fuse_followers` may take a call of this op.
  virtual bool takes_followers(const Op& /*op*/) const { return false; }
  /// May fuse the first few of the calls, without reading any element. Each call is the only reader of the first result
  /// of the one before, and gives a result of the same layout. None has been planned, and their results have no data.
  virtual std::optional<FusedCalls> fuse_followers(llvm::ArrayRef<Call> /*calls*/) { return std::nullopt; }
  /// The target to which a graph is lowered before `plan` gets it. Null if the backend plans no graphs.
  virtual const Target* plan_target() const { return nullptr; }
  /// An `unsupported` error if it has no plan for this graph.
  virtual std::unique_ptr<Plan> plan(const PlanRequest& request);
  /// Runs a prim that has no kernel.
  virtual void run_plain_loop(Call& call) { call.op.loop(call); }

  /// Gives a planned tensor its memory.
  const Tensor& allocate_for(const Tensor& planned);
  Tensor to_host(const Tensor& tensor);
  Tensor from_host(const Tensor& tensor);
  /// Refuses the call, in the op's words, if one of its indices is out of range.
  void check_ranges(const Call& call);

 protected:
  /// By an overload's name.
  void add_kernel(std::string_view op, Kernel kernel);

 private:
  std::string name_;
  Device device_;
  TrustsRules trust_;
  llvm::DenseMap<const Op*, Kernel> kernels_;
};

Backend& reference_backend();

}  // namespace primref
