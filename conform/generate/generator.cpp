#include <llvm/ADT/MapVector.h>
#include <primref/conform/subject.h>
#include <primref/refs/refs.h>

#include "check/memory.h"
#include "draw.h"

namespace primref {
namespace {

/// Indexing is where backends go wrong most.
constexpr size_t kIndexingWeight = 4;

/// The op whose arguments a form takes.
const Op& origin_of(const Op& op) { return op.form == Op::Form::out ? *op.twin : op; }

DrawArguments arguments_for(const Op& op) {
  if (const DrawArguments indexing = indexing_arguments(op.family())) return indexing;
  return prim_arguments(op.form == Op::Form::in_place ? *op.twin : origin_of(op));
}

Invocation draw_call(Draw& d, const Op& op) {
  const Op& origin = origin_of(op);
  Args args = arguments_for(op)(d, origin);
  if (&origin == &op) return Invocation::of(op, std::move(args));

  const Case plain = answer("", Invocation::of(origin, std::move(args)));
  Invocation call = plain.call;
  const Tensor like = plain.outputs.empty() ? call.tensors().front() : plain.outputs.front().values;
  const bool is_resized = d.chance(0.25) || op.family() == "nonzero" || op.family() == "masked_select";
  call.op = op.name();
  call.kwargs.emplace_back("out", is_resized ? Tensor::on_host(d.like(like.dtype()), Size(0))
                                             : d.target(sizes_of(like), d.like(like.dtype())));
  return call;
}

}  // namespace

std::optional<Ints> shape_of_result(const Invocation& call) {
  try {
    return sizes_of(eager_subject(reference_backend())(call.on_storages(copy_of)).front().tensor());
  } catch (const Error&) {
    return std::nullopt;
  }
}

Generator::Generator(GeneratorOptions options) : options_(std::move(options)) {
  const auto is_wanted = [&](std::string_view name) { return !options_.wants || options_.wants(name); };
  llvm::MapVector<llvm::StringRef, std::vector<std::string>> overloads;
  for (const Op& op : builtin_ops().all()) {
    if (arguments_for(op) != nullptr && is_wanted(op.name())) overloads[op.family()].push_back(op.name());
  }
  for (const auto& [family, names] : overloads)
    families_.insert(families_.end(), indexing_arguments(family) != nullptr ? kIndexingWeight : 1, names);
  for (const std::string name : {"getitem", "setitem"}) {
    if (is_wanted(name)) families_.insert(families_.end(), kIndexingWeight, {name});
  }
  if (families_.empty())
    fail(ErrorKind::value, "cases are generated for the indexing family and the prims, and none of those is selected");
}

Case Generator::generate(uint64_t number) const {
  Draw d(options_, number);
  const auto& family = families_[d.between(0, std::ssize(families_) - 1)];
  const std::string& name = family[d.between(0, std::ssize(family) - 1)];
  const Op* op = builtin_ops().find(name);
  return answer(fmt::format("generated/{}-{}", options_.seed, number),
                op != nullptr ? draw_call(d, *op) : draw_subscript(d, name == "setitem"));
}

}  // namespace primref
