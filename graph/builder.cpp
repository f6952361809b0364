#include <primref/graph/builder.h>

namespace primref {

Tensor Builder::operator()(std::string_view op, Args args) {
  return call(ops_.at(op), std::move(args)).front().tensor();
}

Tensor Builder::operator()(std::string_view op, std::initializer_list<Value> args) {
  return call(ops_.at(op), args).front().tensor();
}

}  // namespace primref
