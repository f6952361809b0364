// Random programs of views, mutations and indexing mean the same after every pass.
#include <primref/api/backends.h>
#include <primref/conform/compare.h>
#include <primref/decomp/check.h>
#include <primref/meta/graph_builder.h>
#include <primref/prims/prims.h>
#include <primref/refs/refs.h>
#include <primref/runtime/eager_builder.h>

#include <random>

#include "support/graphs.h"

namespace primref {
namespace {

class Program {
 public:
  explicit Program(unsigned seed) : random_(seed), b_(builtin_ops()) {
    const Size rows = below(3) == 0 ? Size::symbol("n", {0, INT64_MAX}) : 4;
    const Tensor x = Tensor::fresh(DType::float32, {rows, 3}, below(2) == 0 ? Shape{3, 1} : Shape{1, rows});
    // The second input may be a part of the first, or have gaps.
    const Tensor y = rows.is_concrete() && below(3) == 0 ? x.view({2, 3}, x.strides(), x.stride(0))
                                                         : Tensor::fresh(DType::float32, {2, 3}, {below(2) * 4 + 3, 1});
    pool_ = {b_.add_input({.name = "x", .value = x}).tensor(), b_.add_input({.name = "y", .value = y}).tensor()};
    indices_ = {b_.add_input("i", DType::int32, {3}), b_.add_input("j", DType::int64, {3})};
    for (int step = 0; step < 14; ++step) {
      try {
        pool_.push_back(random_step());
      } catch (const Error& error) {
        if (error.kind() == ErrorKind::defect)
          throw;  // A call that the meta rule refuses just isn't part of the program.
      }
    }
    graph = b_.finish(b_.numbered_outputs({pool_.back(), any(), any()}));
    for (int64_t i = 0; i < 6; ++i) positions_.emplace_back(below(25) == 0 ? below(9) - 4 : below(2));
  }

  /// New tensors, always with the same values.
  Arguments arguments() const {
    const Tensor memory = counting({24});
    const Tensor& x = graph.inputs[0].value.tensor();
    const Tensor& y = graph.inputs[1].value.tensor();
    const llvm::ArrayRef<Scalar> positions = positions_;
    return {{"x", memory.view({4, 3}, same(x.stride(1), 1) ? Shape{3, 1} : Shape{1, 4}, 0)},
            {"y", memory.view(y.shape(), y.strides(), y.shares_storage(x) ? y.offset() : 12)},
            {"i", vector_of(DType::int32, positions.take_front(3))},
            {"j", vector_of(DType::int64, positions.take_back(3))}};
  }

  Graph graph;

 private:
  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Tensor any() { return pool_[below(std::ssize(pool_))]; }

  Tensor random_step() {
    const Tensor x = any();
    const Tensor at = indices_[below(2)];
    const int64_t dim = below(std::max<int64_t>(x.rank(), 1));
    const auto slices = [&] { return b_("index_select", {mul(b_, x, 2), dim, indices_[below(2)]}); };
    const auto everywhere = [&] { return expand(b_, along_dim(b_, at, dim, x.rank()), with_size(x.shape(), dim, 3)); };
    const auto mask = [&] { return gt(b_, x, below(12)); };
    const std::vector<std::function<Tensor()>> steps{
        [&] {
          return b_("transpose.int", {x, dim, -1});
        },
        [&] {
          return b_("slice.Tensor", {x, dim, below(3) - 1, below(2) == 0 ? Value() : 3, below(2) + 1});
        },
        [&] {
          return b_("select.int", {x, dim, below(3) - 1});
        },
        [&] {
          return b_("unsqueeze", {x, dim});
        },
        [&] {
          return b_("reshape", {x, Shape{-1}});
        },
        [&] {
          return b_("diagonal", {x, below(3) - 1});
        },
        [&] {
          return b_("expand", {x, with_new_dim(x.shape(), 0, 2)});
        },
        [&] {
          return b_("as_strided", {pool_.front(), Shape{2, 2}, Shape{3, 1}, below(4)});
        },
        [&] {
          return b_.call(b_.ops().at("chunk"), {x, 2, dim}).back().tensor();
        },
        [&] { return b_("clone", {x}); },
        [&] {
          return b_("add.Tensor", {x, any()});
        },
        [&] {
          return b_("add_.Tensor", {x, any()});
        },
        [&] { return b_("neg_", {x}); },
        [&] {
          return b_("copy_", {x, any()});
        },
        [&] {
          return b_("fill_.Scalar", {x, below(9)});
        },
        [&] {
          return b_("index_select", {x, dim, at});
        },
        [&] {
          return b_("gather", {x, dim, everywhere()});
        },
        [&] {
          return b_("take", {x, indices_[1]});
        },
        [&] {
          return b_(below(2) == 0 ? "index_add" : "index_add_", {x, dim, at, slices()});
        },
        [&] {
          return b_("index_copy_", {x, dim, indices_[1], slices()});
        },
        [&] {
          return b_("index_fill_.int_Scalar", {x, dim, indices_[1], -5});
        },
        [&] {
          return b_("scatter_add_", {x, dim, everywhere(), slices()});
        },
        [&] {
          return b_("scatter_reduce_.two",
                    {x, dim, everywhere(), slices(), below(2) == 0 ? "sum" : "amax", below(2) == 0});
        },
        [&] {
          return b_("index_put_", {x, only_at(dim, at), any(), below(2) == 0});
        },
        [&] {
          return b_("index_put_", {x, Tensors{mask()}, scalar_tensor(b_, 3, x.dtype()), below(2) == 0});
        },
        [&] {
          return b_("masked_fill_.Scalar", {x, mask(), 7});
        },
        [&] {
          return b_("masked_select", {x, mask()});
        },
        [&] {
          return b_("slice_scatter", {x, mul(b_, slice(b_, x, dim, 0, 1), 3), dim, 0, 1});
        },
        [&] {
          return get_item(b_, x, {select(b_, at, 0, 0), Ellipsis});
        },
        [&] {
          return b_("sub_.Scalar", {at, below(2)}), x;
        },
    };
    return steps[below(std::ssize(steps))]();
  }

  std::mt19937 random_;
  GraphBuilder b_;
  Tensors pool_;
  Tensors indices_;
  std::vector<Scalar> positions_;
};

/// The outputs and then the final inputs; nothing if the program is refused.
std::optional<std::vector<Value>> outcome(const Graph& graph, const Arguments& arguments, Backend& backend) {
  try {
    std::vector<Value> values = Executor(graph, backend).run(arguments);
    for (const auto& [name, input] : arguments) values.push_back(input);
    return values;
  } catch (const Error& error) {
    if (!error.is_refusal()) throw;
    return std::nullopt;
  }
}

void require_outcome(const std::optional<std::vector<Value>>& expected, const Program& program, const Graph& graph,
                     Backend& backend) {
  INFO(to_text(graph));
  const auto actual = outcome(graph, program.arguments(), backend);
  REQUIRE(actual.has_value() == expected.has_value());
  for (size_t i = 0; expected && i < expected->size(); ++i) {
    REQUIRE(difference((*expected)[i].tensor(), (*actual)[i].tensor()).value_or("").empty());
  }
}

unsigned program_count() {
  const char* wanted = std::getenv("PRIMREF_PROGRAMS");
  return wanted != nullptr ? std::stoul(wanted) : 200;
}

TEST_CASE("passes keep a random program's outputs, final inputs and refusals, and a second run changes nothing") {
  std::vector<DecomposeOptions> passes{{}, {.functional = true}, {.target = Target::core_aten()}};
  for (const std::string_view target : kExampleTargets) passes.push_back(for_target(target));
  for (DecomposeOptions& options : passes) options.verifies_each_pass = true;
  const unsigned programs = program_count();
  unsigned refused = 0;
  for (unsigned seed = 0; seed < programs; ++seed) {
    const Program program(seed);
    const auto expected = outcome(program.graph, program.arguments(), reference_backend());
    refused += expected ? 0 : 1;
    INFO("seed " << seed << "\n" << to_text(program.graph));
    const auto require_same = [&](const Graph& graph, Backend& backend) {
      require_outcome(expected, program, graph, backend);
    };
    require_same(lower(program.graph), reference_backend());
    require_same(clean_up(program.graph), reference_backend());
    for (const DecomposeOptions& options : passes) {
      INFO(options.target.name << (options.functional ? ", functional" : ""));
      const Graph lowered = decompose(program.graph, options);
      const std::string json = to_json(lowered);
      REQUIRE(to_json(graph_from_json(json)) == json);
      REQUIRE(to_text(decompose(lowered, options)) == to_text(lowered));
      REQUIRE(to_json(decompose(lowered, options)) == json);
      Target target = options.target;
      target.mutation = target.mutation && !options.functional;
      REQUIRE(check(lowered, target).empty());
      require_same(graph_from_json(json), seed % 2 == 0 ? reference_backend() : backend_named("cpu"));
    }
  }
  // Both kinds of program have to be common for the test to mean anything.
  CHECK(refused > programs / 20);
  CHECK(refused < programs * 3 / 4);
}

TEST_CASE("passes for the accelerator keep the meaning of each random program that can be made to fit") {
  const DecomposeOptions options{.target = Target::accelerator(),
                                 .partial = true,
                                 .sizes = {.shapes = {{"x", {4, 3}}}},
                                 .verifies_each_pass = true};
  unsigned fitted = 0;
  for (unsigned seed = 0; seed < program_count(); ++seed) {
    const Program program(seed);
    INFO("seed " << seed << "\n" << to_text(program.graph));
    Graph lowered;
    try {
      lowered = graph_from_json(to_json(decompose(program.graph, options)));
    } catch (const Error& error) {
      if (error.kind() == ErrorKind::defect) throw;
      if (error.is_refusal()) REQUIRE(!outcome(program.graph, program.arguments(), reference_backend()));
      continue;
    }
    ++fitted;
    REQUIRE(check(lowered, options.target).empty());
    require_outcome(outcome(program.graph, program.arguments(), reference_backend()), program, lowered,
                    reference_backend());
  }
  CHECK(fitted > program_count() * 3 / 4);
}

}  // namespace
}  // namespace primref
