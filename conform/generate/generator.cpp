#include <llvm/ADT/MapVector.h>
#include <primref/conform/subject.h>
#include <primref/refs/out_forms.h>
#include <primref/refs/refs.h>

#include "calls.h"
#include "check/sparse_storage.h"
#include "thrifty_reference.h"

namespace primref {
namespace {

/// Indexing is where backends go wrong most.
constexpr size_t kIndexingWeight = 4;
/// How many times a case that is meant to be valid is drawn while the reference refuses it.
constexpr int kMostAttempts = 16;

bool is_indexing(const Op& op) { return indexing_arguments(op) != nullptr; }

/// A run of a few families of ops can afford more large cases than a run of all families.
double rarity_among(size_t families) { return families <= 16 ? 1 : 0.25; }

/// Huge strides are allowed only on a tensor that is not written, and only for an op that does not address its storage.
bool suits_huge_strides(const Invocation& call) {
  if (llvm::none_of(call.tensors(), has_huge_strides)) return true;
  const Op* op = call.definition();
  const Op* functional = op != nullptr && op->twin != nullptr ? op->twin : op;
  const bool takes_storage =
      op != nullptr && (op->uses_addresses || op->reshapes_handle || functional->writes_through_view != nullptr);
  return !takes_storage && llvm::none_of(call.all_written(), has_huge_strides);
}

bool is_affordable(const Case& test, std::optional<int64_t> max_elements) {
  constexpr size_t kMostResults = 300;
  Tensors tensors = test.call.tensors();
  for (const ExpectedOutput& output : test.outputs) tensors.push_back(output.values);
  const auto exceeds = [&](int64_t most) {
    return llvm::any_of(tensors, [&](const Tensor& tensor) { return tensor.numel().value() > most; });
  };
  // A larger size adds nothing to a call that is refused for its shapes, and could hit one of primref's own limits.
  const bool is_needlessly_large = !test.error.empty() && !test.needs_data && exceeds(SeededData::kMostElementsListed);
  return test.outputs.size() <= kMostResults && !is_needlessly_large && !(max_elements && exceeds(*max_elements));
}

/// An `out` that has the result's shape or must be resized, either from no elements or within its own memory.
Tensor out_for(Draw& d, const Invocation& plain) {
  const Case answered = thrifty_answer("", plain);
  const Tensor like = answered.outputs.empty() ? plain.tensors().front() : answered.outputs.front().values;
  const DType dtype = d.like(like.dtype());
  const bool depends_on_data = answered.error.empty() && !is_static(trace_call(plain).nodes.back());
  if (depends_on_data || d.chance(0.2)) return Tensor::on_host(dtype, Size(0));
  return d.chance(0.1) ? contiguous_copy(d.target({like.numel().value() + 1}, dtype)) : d.target(sizes_of(like), dtype);
}

/// For an overload that is made from its schema, whose `out` arguments may be several, or a list.
Invocation with_outs(Draw& d, const Op& op, const Op& functional) {
  const Invocation plain = draw_call(d, functional).completed();
  const size_t count = op.signature.writes.front();
  Args args = plain.flattened();
  args.resize(count);
  Tensors outs;
  for (const ExpectedOutput& output : thrifty_answer("", plain).outputs)
    outs.push_back(
        d.target(op.signature.has_out() && d.chance(0.2) ? Ints{0} : sizes_of(output.values), output.values.dtype()));
  if (op.signature.parameters[count].is_list) {
    args.emplace_back(outs);
  } else {
    outs.resize(op.signature.writes.size(), Tensor::on_host(plain.dtype(), Size(0)));
    llvm::append_range(args, outs);
  }
  return Invocation::of(op, std::move(args));
}

/// Activations, losses and their gradients whose rules follow eager PyTorch for any slope, bound or width.
bool takes_unusual_numbers(const Op& op) {
  static constexpr std::string_view kFamilies[] = {"celu",       "elu",        "hardshrink", "hardtanh",
                                                   "huber_loss", "leaky_relu", "logit",      "smooth_l1_loss",
                                                   "softplus",   "softshrink", "threshold"};
  const std::string_view family = op.family();
  return llvm::is_contained(kFamilies, family.substr(0, family.find("_backward")));
}

/// Replaces one of the call's numbers. This comes after the draw, because a gradient is drawn from a forward call, and
/// takes numbers that the forward op refuses.
void make_one_number_unusual(Draw& d, const Op& op, Args& args) {
  llvm::SmallVector<Value*, 3> numbers;
  for (size_t i = 0; i < args.size(); ++i) {
    const Parameter::Type type = op.signature.parameters[i].type;
    if (type == Parameter::Type::scalar || type == Parameter::Type::real) numbers.push_back(&args[i]);
  }
  if (numbers.empty()) return;
  Value* chosen = d.among(numbers);
  *chosen = d.one_of<double>({0, -0.0, -1.5, 1e300, -1e300, INFINITY, -INFINITY, NAN});
}

Value made_absurd(Draw& d, const Value& value) {
  if (const auto* list = value.get_if<Value::List>()) {
    Value::List items;
    for (const Value& item : *list) items.push_back(made_absurd(d, item));
    return items;
  }
  const auto* number = value.get_if<Scalar>();
  if (number == nullptr || number->category() == Category::boolean || !d.chance(0.15)) return value;
  if (number->category() > Category::integer) return d.one_of<double>({0, -1, 1e-30, 1e300, -1e300, INFINITY, NAN});
  return d.one_of<int64_t>({0, -1, -3, 64, 65, INT32_MAX, INT32_MIN, INT64_C(1) << 32, INT64_C(1) << 62, INT64_MAX,
                            INT64_MAX - 1, INT64_MIN, -INT64_MAX});
}

}  // namespace

std::optional<Ints> shape_of_result(const Invocation& call) {
  try {
    return sizes_of(thrifty_results(call).front().tensor());
  } catch (const Error&) {
    return std::nullopt;
  }
}

Args draw_arguments(Draw& d, const Op& op) {
  const Op& named = op.copies_view != nullptr ? *op.copies_view : op.form == Op::Form::in_place ? *op.twin : op;
  for (const auto overrides :
       {list_arguments, loss_arguments, vision_arguments, gradient_arguments, signal_arguments, matrix_arguments,
        quantized_arguments, statistics_arguments, sequence_arguments, indexing_arguments, shape_arguments,
        elementwise_arguments, reduction_arguments, linalg_arguments, layer_arguments}) {
    if (const DrawArguments drawer = overrides(named)) return drawer(d, op);
  }
  return by_signature(d, op);
}

Invocation draw_call(Draw& d, const Op& op) {
  if (const Op* functional = op.form == Op::Form::composite ? overload_without_out(builtin_ops(), op) : nullptr)
    return with_outs(d, op, *functional);
  if (op.form != Op::Form::out) return Invocation::of(op, draw_arguments(d, op));
  Invocation call = draw_call(d, *op.twin);
  call.kwargs.emplace_back("out", out_for(d, call));
  call.op = op.name();
  return call;
}

Invocation call_from_bytes(const Op& op, std::string_view bytes) {
  const GeneratorOptions options;
  Draw d(options, 0, bytes);
  d.restart(0);
  const Invocation call = draw_call(d, op);
  return call.with(made_absurd(d, call.flattened()).get<Value::List>());
}

Generator::Generator(GeneratorOptions options) : options_(std::move(options)) {
  const auto is_wanted = [&](std::string_view name) { return !options_.wants || options_.wants(name); };
  if (options_.model) {
    model_calls_ = calls_of_model(*options_.model);
    std::erase_if(model_calls_, [&](const Invocation& call) {
      const auto is_too_large = [&](const Tensor& tensor) { return surely(tensor.numel() > *options_.max_elements); };
      return !is_wanted(call.op) || (!options_.dtypes.empty() && !options_.dtypes.contains(call.dtype())) ||
             (options_.max_elements && llvm::any_of(call.tensors(), is_too_large));
    });
    if (model_calls_.empty())
      fail(ErrorKind::value, "the model has no call that is both selected and declared by the backend");
    return;
  }
  llvm::MapVector<llvm::StringRef, std::vector<std::string>> overloads;
  for (const Op& op : builtin_ops().all()) {
    if (op.signature.name_space != "higher_order" && is_wanted(op.name())) overloads[op.family()].push_back(op.name());
  }
  for (const auto& [family, names] : overloads)
    families_.insert(families_.end(), is_indexing(builtin_ops().at(names.front())) ? kIndexingWeight : 1, names);
  for (const std::string name : {"getitem", "setitem"}) {
    if (is_wanted(name)) families_.insert(families_.end(), kIndexingWeight, {name});
  }
  if (families_.empty())
    fail(ErrorKind::value,
         "no op is left to draw: it must be both selected and declared by the backend, and control "
         "flow needs --programs");
}

Case Generator::generate(uint64_t number) const {
  Case test = options_.model ? draw_from_model(number) : draw(number);
  test.is_by_reference = true;
  return test;
}

/// If no values can be drawn for one of the model's calls, the model's next call is tried.
Case Generator::draw_from_model(uint64_t number) const {
  Draw d(options_, number);
  const std::string title = fmt::format("model/{}-{}", options_.seed, number);
  for (size_t attempt = 0; attempt < 2 * model_calls_.size(); ++attempt) {
    d.restart(0);
    d.tame();
    if (auto test = answer_with_drawn_values(d, title, model_calls_[(number + attempt / 2) % model_calls_.size()]))
      return std::move(*test);
  }
  fail(ErrorKind::value, "no call of the model is valid with drawn values");
}

Case Generator::draw(uint64_t number) const {
  Draw d(options_, number);
  const bool may_be_invalid = d.is_sloppy();
  const std::string title = fmt::format("generated/{}-{}", options_.seed, number);
  const std::string* name = nullptr;
  for (int attempt = 0; attempt < 100 * kMostAttempts; ++attempt) {
    if (attempt % kMostAttempts == 0) name = &d.among(d.among(families_));
    const Op* op = builtin_ops().find(*name);
    d.restart(rarity_among(families_.size()));
    try {
      Invocation call = op != nullptr ? draw_call(d, *op) : draw_subscript(d, *name == "setitem");
      if (op != nullptr && takes_unusual_numbers(*op) && d.chance(0.15)) make_one_number_unusual(d, *op, call.args);
      call.seeds = d.seeds();
      if (!suits_huge_strides(call)) continue;
      Case test = thrifty_answer(title, call);
      if (!is_affordable(test, options_.max_elements) || has_open_result(call)) continue;
      if (test.error.empty() || may_be_invalid || attempt >= kMostAttempts - 1) return test;
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::unsupported) throw error.within(title);
    }
  }
  fail(ErrorKind::value, "no call of {} can be drawn with these dtypes", *name);
}

}  // namespace primref
