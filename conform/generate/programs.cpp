// Grows a program step by step. Each step is an ordinary drawn call, whose operands are values of the program so far.
#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringExtras.h>
#include <primref/conform/subject.h>
#include <primref/graph/effects.h>
#include <primref/graph/regions.h>
#include <primref/internal/named_ops.h>
#include <primref/meta/overlap.h>
#include <primref/prims/control_flow.h>
#include <primref/prims/prims.h>

#include "calls.h"
#include "check/error_tracker.h"
#include "programs/program.h"

namespace primref {
namespace {

using Groups = std::vector<std::vector<const Op*>>;

constexpr int64_t kMostNodes = 30;
constexpr int64_t kMostElements = 4000;
/// The values of the symbols in the first run. No other size is drawn as 7 or 11, so such a size must stand for a
/// symbol.
constexpr std::array<int64_t, 2> kTelltaleSizes{7, 11};

/// The ops that models are mostly made of, and so those that compilers fuse.
constexpr std::string_view kCommonOps =
    "add.Tensor add.Tensor add.Tensor add.Tensor mul.Tensor mul.Tensor mul.Scalar sub.Tensor div.Tensor relu relu relu "
    "sigmoid tanh gelu silu exp neg abs sum.dim_IntList mean.dim amax softmax.int cumsum matmul linear layer_norm cat "
    "where.self gt.Scalar _to_copy clone index_select gather index_add masked_fill.Scalar masked_select";
constexpr std::string_view kCommonViews =
    "view reshape permute transpose.int slice.Tensor select.int unsqueeze expand diagonal as_strided";
constexpr std::string_view kCommonWrites =
    "add_.Tensor mul_.Tensor relu_ neg_ copy_ fill_.Scalar index_put_ index_add_ scatter_add_ masked_fill_.Scalar";

/// Whether the op picks a bin, a pixel, a pivot or a level by rounded values, or reads their bits. No error bound holds
/// after such a choice.
bool hides_choices(const Op& op) {
  const llvm::StringRef family = op.family();
  const auto is_part = [&](llvm::StringRef part) { return family.contains(part); };
  return llvm::any_of(llvm::split("histc histogram grid_sampler quant _lu lu_unpack linalg_det logdet solve linalg_inv "
                                  "inverse matrix_power nextafter frexp",
                                  ' '),
                      is_part) ||
         family == "det";
}

bool can_be_a_step(const Op& op) {
  const bool reads_bits = (op.copies_view != nullptr ? op.copies_view : &op) == &aten().view_dtype;
  return op.signature.returns.find("Tensor") != std::string::npos && !op.signature.has_out() && !op.reshapes_handle &&
         !op.leaves_values_unset && op.signature.name_space == "aten" && !reads_bits && !hides_choices(op);
}

bool has_repeats(const Tensor& tensor) {
  llvm::DenseSet<const std::byte*> places;
  const Elements elements(tensor);
  for_each_position(tensor.shape(), [&](Position at) { places.insert(elements.at(at)); });
  return static_cast<int64_t>(places.size()) != tensor.numel().value();
}

/// The result of such a write depends on the order of a kernel's loop.
bool writes_in_a_race(const Invocation& call) {
  const Tensors operands = call.tensors();
  return llvm::any_of(call.all_written(), [&](const Tensor& target) {
    return has_repeats(target) ||
           llvm::count_if(operands, [&](const Tensor& other) { return may_overlap(target, other); }) > 1;
  });
}

class ProgramDraw {
 public:
  ProgramDraw(Draw& d, const GeneratorOptions& options, const Groups& groups)
      : d_(d), options_(options), groups_(groups) {}

  /// Returns nothing if the draw has given no usable program.
  std::optional<Invocation> draw() {
    add_first_inputs();
    const int64_t wanted = d_.between(2, d_.chance(0.7) ? 12 : kMostNodes);
    for (int64_t tries = 20 * wanted; tries > 0 && node_count() < wanted; --tries) {
      const Op& op = *d_.among(d_.among(groups_));
      // Mostly the latest value, so that chains form.
      const Tensor anchor = d_.chance(0.6) ? examples_.back() : d_.among(examples_);
      try {
        op.regions.empty() ? try_call(op, anchor) : try_control_flow(op, anchor);
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::defect || is_half_done_) throw;
      }
    }
    if (node_count() < 2) return std::nullopt;
    return finish();
  }

 private:
  int64_t node_count() const { return std::ssize(b_.graph().nodes); }

  void add_first_inputs() {
    d_.restart_at({}, {});
    const DType dtype = d_.chance(0.6) && options_.dtypes.empty() ? DType::float32 : d_.dtype();
    Ints sizes = d_.shape(1, 4);
    for (int64_t& size : sizes) size = std::max<int64_t>(size, 1);
    Shape shape = to_shape(sizes);
    runs_.resize(d_.chance(0.4) ? 3 : 1);
    const Ints places = d_.permutation(std::ssize(sizes));
    const size_t symbols = runs_.size() == 1 ? 0 : sizes.size() > 1 && d_.chance(0.3) ? 2 : 1;
    for (size_t i = 0; i < symbols; ++i) {
      const std::array values{kTelltaleSizes[i], d_.one_of<int64_t>({8, 9, 13, 17}),
                              d_.one_of<int64_t>({0, 1, 1, 2, 3, 4, 12})};
      const Size symbol = shape[places[i]] = Size::symbol(i == 0 ? "n" : "m", {0, INT64_MAX});
      sizes[places[i]] = values.front();
      for (size_t run = 0; run < runs_.size(); ++run) runs_[run].bind(symbol, values[run]);
    }
    const Tensor example = d_.tensor(sizes, dtype);
    const NewInput first = new_input(example, shape);
    commit(first);
    if (symbols > 0 || sizes.front() < 2 || !options_.strided || !d_.chance(0.2)) return;
    // A second input that is a part of the first.
    const auto rest = [](const Tensor& whole) {
      Shape fewer = whole.shape();
      fewer.front() += -1;
      return whole.view(fewer, whole.strides(), whole.offset() + whole.stride(0));
    };
    commit({rest(first.declared), {rest(example)}});
  }

  struct NewInput {
    Tensor declared;
    Tensors values;
  };

  /// Other runs repeat the example's values, so that indices stay valid at larger sizes.
  NewInput new_input(const Tensor& example, const Shape& shape) {
    const bool is_static = is_concrete(shape);
    const Ints order = dense_order(example).value_or(iota(example.rank()));
    NewInput input{
        is_static ? Tensor(example.dtype(), shape, example.strides(), example.offset(), std::make_shared<Storage>())
                  : Tensor::fresh(example.dtype(), shape, dense_strides(shape, order))};
    const Elements from(example);
    for (const Bindings& run : runs_) {
      const auto sizes = unpack<Shape>(run(shape));
      if (is_static) {
        const auto own =
            input.values.empty() ? example.storage() : std::make_shared<Storage>(copy_of(*example.storage()));
        input.values.emplace_back(example.dtype(), sizes, example.strides(), example.offset(), own);
        continue;
      }
      const Tensor value = tracker_.allocate_for(Tensor::fresh(example.dtype(), sizes, dense_strides(sizes, order)));
      const Elements to(value);
      for_each_position(sizes, [&](Position at) {
        Ints place(at.begin(), at.end());
        for (size_t dim = 0; dim < place.size(); ++dim) place[dim] %= example.shape()[dim].value();
        to.assign(at, from, place);
      });
      input.values.push_back(value);
    }
    return input;
  }

  void commit(const NewInput& input) {
    b_.add_input({.name = b_.names.take("x"), .value = input.declared});
    for (size_t run = 0; run < runs_.size(); ++run) {
      runs_[run].bind(input.declared, input.values[run]);
      // Later steps may write to the values.
      const Storage& storage = *input.values[run].storage();
      auto& kept = pristine_[&storage];
      if (!kept) kept = std::make_shared<Storage>(copy_of(storage));
    }
    offer(input.declared);
  }

  /// Makes a value of the graph an operand for later steps.
  void offer(const Tensor& declared) {
    const Tensor example = runs_.front()(declared).tensor().alias();
    declared_[example.id()] = declared;
    examples_.push_back(example);
  }

  /// The symbolic size whose value in the first run is `number`: a size of `anchor`, or a product of neighbouring
  /// sizes.
  Size symbolic(const Size& number, const Tensor& anchor) const {
    const Shape& shape = declared_.find(anchor.id())->second.shape();
    for (size_t count = 1; number.value() >= kTelltaleSizes.front() && count <= shape.size(); ++count) {
      for (size_t first = 0; first + count <= shape.size(); ++first) {
        if (same(product(Sizes(anchor.shape()).slice(first, count)), number))
          return product(Sizes(shape).slice(first, count));
      }
    }
    return number;
  }

  Value symbolic(const Value& value, const Tensor& anchor) const {
    if (const Size* number = value.size_if()) return symbolic(*number, anchor);
    const auto* list = value.get_if<Value::List>();
    if (list == nullptr) return value;
    Value::List items;
    for (const Value& item : *list) items.push_back(symbolic(item, anchor));
    return items;
  }

  void try_call(const Op& op, const Tensor& anchor) {
    d_.restart_at(anchor, examples_);
    Args args = Invocation::of(op, draw_arguments(d_, op)).completed().flattened();
    std::vector<NewInput> inputs;
    bool shares_a_value = false;
    const auto declared = [&](const Tensor& example) {
      if (Tensor known = declared_.lookup(example.id())) return shares_a_value = true, known;
      const auto shape = unpack<Shape>(symbolic(example.shape(), anchor));
      if (!llvm::all_of(shape, [&](const Size& size) { return size.is_concrete() || is_of_inputs(size); }))
        fail("an input cannot have a size that a node gives");
      return inputs.emplace_back(new_input(example, shape)).declared;
    };
    for (size_t i = 0; i < args.size(); ++i) {
      if (op.signature.parameters[i].spelling.starts_with("SymInt")) args[i] = symbolic(args[i], anchor);
      args[i] = args[i].map(declared, [](const Size& symbol) { return symbol; });
    }
    // An op without operands starts a value of its own.
    if (shares_a_value || inputs.empty()) try_step(op, args, inputs);
  }

  static bool is_of_inputs(const Size& size) { return size.is_symbol() && !describe(size).starts_with('u'); }

  /// A few elementwise ops that keep the type of their first operand.
  Tensor chain(GraphBuilder& b, const Tensor& start, const Tensor& other) {
    Tensor value = start;
    for (int64_t left = d_.between(1, 3), tries = 30; left > 0 && tries > 0; --tries) {
      const Op& op = *d_.among(d_.among(groups_));
      const auto& parameters = op.signature.parameters;
      if (op.kind != OpKind::elementwise || op.mutates() || !op.condition.empty() || !op.is_prim()) continue;
      if (op.family() == "div" || op.family() == "remainder" || op.family() == "pow") continue;
      Args args{value};
      if (parameters.size() > 1)
        args.push_back(parameters[1].type == Parameter::Type::tensor ? Value(other) : Value(2));
      try {
        if (Call(b, op, args).results.front().tensor().dtype() != start.dtype()) continue;
      } catch (const Error&) {
        continue;
      }
      value = b.call(op, args).front().tensor();
      --left;
    }
    return value;
  }

  void try_control_flow(const Op& op, const Tensor& anchor) {
    if (node_count() + 1 >= kMostNodes) return;
    d_.restart_at({}, examples_);
    const Tensor start = declared_.lookup(anchor.id());
    // PyTorch requires that a region's operands share no memory, and that a loop's operands are dense.
    const Tensor other = d_.tensor(sizes_of(anchor), anchor.dtype());
    const Tensor known = declared_.lookup(other.id());
    const bool has_other = known && !known.shares_storage(start) && same(known.shape(), start.shape());
    const Args operands = has_other ? Args{start, known} : Args{start};
    if (!llvm::all_of(operands, [](const Value& value) { return is_contiguous(value.tensor()); })) return;

    const bool loops = &op == &aten().while_loop;
    const Tensor control = make_tensor(loops ? DType::int64 : DType::boolean, {}, {d_.between(0, loops ? 3 : 1)});
    const NewInput input = new_input(control, {});
    Args args = loops ? Args{{}, {}, Args{input.declared, start}, Args(operands.begin() + 1, operands.end())}
                      : Args{input.declared, {}, {}, operands};
    for (const Region& region : op.regions) {
      const auto body = [&](GraphBuilder& b, const Args& inputs) -> Results {
        if (region.is_predicate) return {gt(b, inputs[0].tensor(), 0)};
        const Tensor value = chain(b, inputs[loops ? 1 : 0].tensor(), inputs.back().tensor());
        return loops ? Results{sub(b, inputs[0].tensor(), 1), value} : Results{value};
      };
      args[*op.signature.position_of(region.parameter)] = build_region(b_, region_inputs(b_, op, region, args), body);
    }
    try_step(op, args, {input});
  }

  /// Adds the call if every run takes it, and if a backend has only one right answer to it.
  void try_step(const Op& op, const Args& args, llvm::ArrayRef<NewInput> inputs) {
    const auto no_symbol = [](Interval range) { return Size::symbol("count", range); };
    const Results planned = Call(b_, op, args, no_symbol).results;
    const auto is_absent = [](const Value& result) { return result.is_none(); };
    if (planned.empty() || planned.size() > 6 || llvm::any_of(planned, is_absent) || effects_of(op, args).is_random)
      return;
    // A window on the gaps between elements shows memory that no value owns.
    if (op.uses_addresses && !(args.front().tensor().is_concrete() && dense_order(args.front().tensor()))) return;
    llvm::append_range(bound_inputs_, inputs);
    std::vector<Invocation> calls;
    for (size_t run = 0; run < runs_.size(); ++run) {
      for (const NewInput& input : inputs) runs_[run].bind(input.declared, input.values[run]);
      const Invocation& call = calls.emplace_back(Invocation::of(op, runs_[run](args)));
      if (!has_one_answer(call) || writes_in_a_race(call) || !tracker_.is_well_conditioned(call, planned)) return;
      // A graph refuses an index into an empty dim, which PyTorch may let through.
      if (!op.indices.name.empty() && same(call.tensors().front().numel(), 0)) return;
      const Results results =
          eager_subject(reference_backend())(call.all_written().empty() ? call : call.on_storages(copy_of));
      if (results.size() != planned.size()) return;
      for (size_t i = 0; i < results.size(); ++i) {
        if (!is_useful(results[i].tensor(), planned[i].tensor(), run == 0)) return;
      }
    }

    is_half_done_ = true;
    for (const NewInput& input : inputs) commit(input);
    const Results results = b_.call(op, args);
    for (size_t run = 0; run < runs_.size(); ++run) runs_[run].bind(results, tracker_.run(calls[run]));
    for (const Value& result : results) offer(result.tensor());
    is_half_done_ = false;
  }

  /// A NaN or an empty tensor would hide the faults of all later steps.
  static bool is_useful(const Tensor& result, const Tensor& planned, bool is_first_run) {
    if (result.rank() != planned.rank() || result.dtype() != planned.dtype() || result.rank() > 5) return false;
    if (result.numel().value() > kMostElements || (is_first_run && same(result.numel(), 0))) return false;
    return llvm::all_of(values_of<Complex>(result), [](Complex value) { return std::abs(value) < 1e4; });
  }

  Invocation finish() {
    llvm::DenseSet<const void*> used;
    for (const Node& node : b_.graph().nodes)
      node.for_each_operand([&](const Tensor& operand) { used.insert(operand.id()); });
    Args outputs;
    for (const Node& node : b_.graph().nodes) {
      for (const Value& result : node.results) {
        if (!used.contains(result.tensor().id()) || d_.chance(0.05)) outputs.push_back(result);
      }
    }
    std::vector<Tensors> runs(runs_.size());
    for (size_t run = 0; run < runs.size(); ++run) {
      for (const Input& input : b_.graph().inputs) {
        const Tensor used_up = runs_[run](input.value).tensor();
        runs[run].emplace_back(used_up.dtype(), used_up.shape(), used_up.strides(), used_up.offset(),
                               pristine_.lookup(used_up.storage().get()));
      }
    }
    return Invocation::of(b_.finish(b_.numbered_outputs(outputs)), runs);
  }

  Draw& d_;
  const GeneratorOptions& options_;
  const Groups& groups_;
  GraphBuilder b_{builtin_ops()};
  ErrorTracker tracker_;
  std::vector<Bindings> runs_;
  /// The tensors of the first run. `declared_` maps the id of each to its value in the graph.
  Tensors examples_;
  llvm::DenseMap<const void*, Tensor> declared_;
  llvm::DenseMap<const Storage*, std::shared_ptr<Storage>> pristine_;
  /// Bindings go by address, so a tensor that has been bound must stay alive.
  std::vector<NewInput> bound_inputs_;
  bool is_half_done_ = false;
};

/// Puts an index of the last run out of range, if the program has one among its inputs.
bool spoil_an_index(const Invocation& program) {
  const std::vector<ProgramInput> inputs = inputs_of(program);
  for (const Node& node : program.program->nodes) {
    const auto position = node.op->signature.position_of(node.op->indices.name);
    if (!position || node.op->indices.negatives == Negatives::ignored) continue;
    Tensors indices;
    node.args[*position].for_each_tensor([&](const Tensor& index) { indices.push_back(index); });
    for (const ProgramInput& input : inputs) {
      const Tensor& value = input.values.back();
      const auto is_it = [&](const Tensor& index) { return index.id() == input.old.id(); };
      if (llvm::none_of(indices, is_it) || is_mask(value.dtype()) || same(value.numel(), 0)) continue;
      Elements(value).set<int64_t>(Ints(value.rank(), 0), -5000);
      return true;
    }
  }
  return false;
}

/// At a size of 1, a `reshape` that copies at other sizes may be a view. If a write shows the difference, lowering may
/// refuse.
bool writes_through_a_doubtful_view(const Invocation& call) {
  const auto is_doubtful = [](const Node& node) { return node.op->is_view_if != nullptr && !is_static(node); };
  if (!any_node(*call.program, is_doubtful)) return false;
  try {
    for (size_t run = 0; run < call.args.size(); ++run) {
      SizeBindings sizes;
      for (const ProgramInput& input : inputs_of(call)) sizes.shapes[input.name] = sizes_of(input.values[run]);
      bind_sizes(*call.program, sizes);
    }
    return false;
  } catch (const Error&) {
    return true;
  }
}

}  // namespace

ProgramGenerator::ProgramGenerator(GeneratorOptions options) : options_(std::move(options)) {
  const auto is_wanted = [&](const Op& op) { return !options_.wants || options_.wants(op.name()); };
  const auto add_group = [&](const std::vector<const Op*>& ops, size_t weight) {
    if (!ops.empty()) groups_.insert(groups_.end(), weight, ops);
  };
  const auto named = [&](llvm::StringRef names) {
    std::vector<const Op*> ops;
    for (const llvm::StringRef name : llvm::split(names, ' ')) {
      if (const Op& op = builtin_ops().at(name); is_wanted(op)) ops.push_back(&op);
    }
    return ops;
  };
  std::vector<const Op*> all;
  for (const Op& op : builtin_ops().all()) {
    if (can_be_a_step(op) && is_wanted(op)) all.push_back(&op);
  }
  if (all.empty()) fail(ErrorKind::value, "no op is selected that can be a step of a program");
  add_group(all, 9);
  add_group(named(kCommonOps), 9);
  add_group(named(kCommonViews), 4);
  add_group(named(kCommonWrites), 3);
  add_group(named("higher_order.cond higher_order.while_loop"), 1);
}

Case ProgramGenerator::generate(uint64_t number) const {
  Draw d(options_, number);
  const std::string name = fmt::format("program/{}-{}", options_.seed, number);
  for (int attempt = 0; attempt < 100; ++attempt) {
    try {
      const auto program = ProgramDraw(d, options_, groups_).draw();
      if (!program) continue;
      Case test = answer(name, *program);
      // At a size of 0 or 1, a graph refuses a few calls that are valid by themselves.
      if (!test.error.empty() || writes_through_a_doubtful_view(*program)) continue;
      if (!d.chance(0.25) || !spoil_an_index(*program)) return test;
      if (test = answer(name, *program); !test.error.empty()) return test;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) throw error.within(name);
    }
  }
  fail(ErrorKind::value, "no program can be made of these ops and dtypes");
}

}  // namespace primref
