#include <primref/graph/stage.h>

namespace primref {

Stage::Stage(const void* function, void (*destroy)(const void*), Run run, size_t arity)
    : function_(function, destroy), run_(run), arity_(arity) {}

Stage::Stage(const Stage& other) = default;
Stage::Stage(Stage&& other) noexcept = default;
Stage& Stage::operator=(const Stage& other) = default;
Stage& Stage::operator=(Stage&& other) noexcept = default;
Stage::~Stage() = default;

const Tensor& Stage::tensor_at(const Call& call, size_t position) {
  static const Tensor absent;
  const Value& value = call.args[position];
  return value.is_none() ? absent : value.tensor();
}

void Stage::deliver(Call& call, Results&& results) { call.results = std::move(results); }
void Stage::deliver(Call& call, const Results& results) { call.results = results; }
void Stage::deliver(Call& call, const Tensors& results) { call.results.assign(results.begin(), results.end()); }

void Stage::deliver_one(Call& call, Value&& result) {
  call.results.clear();
  call.results.emplace_back(std::move(result));
}

}  // namespace primref
