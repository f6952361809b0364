#include <primref/api/array.h>
#include <primref/api/backends.h>
#include <primref/meta/graph_builder.h>
#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

namespace primref {
namespace {

/// Makes a builder for each call, so that arrays can go from thread to thread.
class SharedEagerBuilder : public Builder {
 public:
  explicit SharedEagerBuilder(Backend& backend) : Builder(builtin_ops()), backend_(backend) {}
  Results call(const Op& op, Args args) override { return EagerBuilder(backend_).call(op, std::move(args)); }

 private:
  Backend& backend_;
};

}  // namespace

Array Array::of(DType dtype, const Shape& shape, llvm::ArrayRef<Scalar> values) {
  return of(backend_for({}), dtype, shape, values);
}

Array Array::of(Backend& backend, DType dtype, const Shape& shape, llvm::ArrayRef<Scalar> values) {
  return {std::make_shared<SharedEagerBuilder>(backend), backend.from_host(make_tensor(dtype, shape, values))};
}

Tensor Array::on_host() const { return backend_for(value_.storage()->device).to_host(value_); }

Array Array::call(std::string_view op, Args rest) const {
  rest.insert(rest.begin(), value_);
  return {builder_, builder()(op, std::move(rest))};
}

Array Array::index(std::initializer_list<Subscript> key) const { return {builder_, get_item(builder(), value_, key)}; }

const Array& Array::index_put_(std::initializer_list<Subscript> key, const Value& value) const {
  set_item(builder(), value_, key, value);
  return *this;
}

Array Array::index(llvm::ArrayRef<Array> indices) const { return call("index.Tensor", {Value(indices)}); }
Array Array::index(llvm::ArrayRef<std::optional<Array>> indices) const {
  return call("index.Tensor", {Value(indices)});
}

const Array& Array::index_put_(llvm::ArrayRef<Array> indices, const Array& values, bool accumulate) const {
  call("index_put_", {Value(indices), values, accumulate});
  return *this;
}

const Array& Array::index_put_(llvm::ArrayRef<std::optional<Array>> indices, const Array& values,
                               bool accumulate) const {
  call("index_put_", {Value(indices), values, accumulate});
  return *this;
}

Graph trace(llvm::ArrayRef<TracedInput> inputs, llvm::function_ref<std::vector<Array>(llvm::ArrayRef<Array>)> program) {
  const auto builder = std::make_shared<GraphBuilder>(builtin_ops());
  std::vector<Array> arrays;
  for (const auto& [name, dtype, shape] : inputs) arrays.emplace_back(builder, builder->add_input(name, dtype, shape));
  const std::vector<Array> results = program(arrays);
  Graph graph = builder->finish(builder->numbered_outputs(Args(results.begin(), results.end())));
  verify(graph);
  return graph;
}

}  // namespace primref
