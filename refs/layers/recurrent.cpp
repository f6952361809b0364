// Recurrent layers and their cells. Over a short static length the steps are unrolled, and else they are a loop.
#include "families.h"
#include "steps.h"

namespace primref {
namespace {

constexpr int64_t kMostUnrolled = 64;

/// The next state, from what the input and the last output each add to the gates.
using Update = Terms (*)(const Term& from_input, const Term& from_state, const Terms& state);

struct Cell {
  std::string_view name;
  std::string_view doc;
  int64_t gates;
  Update update;
};

Term gate(const Term& gates, int64_t which, const Size& width) {
  return gates.sliced(-1, width * which, width * (which + 1));
}

Terms lstm(const Term& from_input, const Term& from_state, const Terms& state) {
  const Term gates = from_state + from_input;
  const Size width = state[1].length(-1);
  const Term kept = gate(gates, 1, width)("sigmoid") * state[1];
  const Term memory = kept + gate(gates, 0, width)("sigmoid") * gate(gates, 2, width)("tanh");
  return {gate(gates, 3, width)("sigmoid") * memory("tanh"), memory};
}

Terms gru(const Term& from_input, const Term& from_state, const Terms& state) {
  const Size width = state[0].length(-1);
  const auto both = [&](int64_t which) {
    return (gate(from_state, which, width) + gate(from_input, which, width))("sigmoid");
  };
  const Term candidate = (gate(from_input, 2, width) + gate(from_state, 2, width) * both(0))("tanh");
  return {(state[0] - candidate) * both(1) + candidate};
}

constexpr std::array kCells{
    Cell{"lstm", "long short-term memory", 4, lstm},
    Cell{"gru", "gated recurrent unit", 3, gru},
    Cell{"rnn_tanh", "plain recurrence with `tanh`", 1,
         [](const Term& x, const Term& h, const Terms&) { return Terms{(h + x)("tanh")}; }},
    Cell{"rnn_relu", "plain recurrence with `relu`", 1,
         [](const Term& x, const Term& h, const Terms&) { return Terms{(h + x)("relu")}; }},
};

/// An LSTM has two tensors, and the other cells one.
Terms state_of(const Call& call) {
  Terms state;
  call.args[1].for_each_tensor([&](const Tensor& tensor) { state.emplace_back(call.builder, tensor); });
  if (call.op.signature.parameters[1].is_list && state.size() != 2) fail("hx must hold an output and a cell state");
  return state;
}

void require_widths(const Cell& cell, const Terms& state, const Term& w_ih, const Term& w_hh) {
  const Size rows = state.back().length(-1) * cell.gates;
  require(*w_ih.b, Condition(w_ih.rank() == 2 && w_hh.rank() == 2) && w_ih.size(0) == rows && w_hh.size(0) == rows,
          "the weights {} and {} must be matrices with {} rows", w_ih, w_hh, rows);
}

Tensors one_step(const Cell& cell, Call& call) {
  const auto input = call.arg<Term>(0);
  const Terms state = state_of(call);
  require_floats(input);
  for (const Term& part : state) {
    if (input.rank() != 2 || part.rank() != 2) fail("input {} and the state {} must be matrices", input, part);
    require(call.builder, equal_sizes(part.shape(), {input.size(0), state[0].size(1)}),
            "the state {} must have a row for each of input {}", part, input);
  }
  require_widths(cell, state, call.arg<Term>(2), call.arg<Term>(3));
  const Term from_input = input("linear", call.args[2], call.args[4]);
  Tensors next;
  for (const Term& part : cell.update(from_input, state[0]("linear", call.args[3], call.args[5]), state))
    next.push_back(part);
  return next;
}

/// One layer in one direction.
struct Pass {
  const Cell& cell;
  bool has_bias;
  bool projects;
  bool is_backwards;

  /// `weights` are those for the state, then its bias and the projection if there are any.
  Terms step(const Term& from_input, const Terms& state, llvm::ArrayRef<Term> weights) const {
    Terms next = cell.update(from_input, state[0]("linear", weights[0], has_bias ? Value(weights[1]) : Value()), state);
    if (projects) next[0] = next[0]("linear", weights.back());
    return next;
  }

  /// The last state, and then every output.
  Terms run(const Term& from_inputs, Terms state, Terms weights) const {
    Builder& b = *from_inputs.b;
    const Size length = from_inputs.size(0);
    if (length.is_concrete() && length.value() <= kMostUnrolled) {
      Tensors outputs(length.value());
      for (int64_t i = 0; i < length.value(); ++i) {
        const int64_t time = is_backwards ? length.value() - 1 - i : i;
        state = step(from_inputs.selected(0, time), state, weights);
        outputs[time] = state[0];
      }
      state.emplace_back(b, b("stack", {outputs}));
      return state;
    }
    state.emplace_back(b, full(b, with_new_dim(state[0].shape(), 0, length), 0, state[0].dtype()));
    weights.push_back(from_inputs);
    return repeat_steps(length, state, weights, [&](const Term& count, const Terms& carried, const Terms& constants) {
      const Term time = is_backwards ? -count + (length - 1) : count;
      Terms next = step(constants.back().at(0, time), {carried.begin(), carried.end() - 1},
                        llvm::ArrayRef<Term>(constants).drop_back());
      next.push_back(carried.back()("index_put", Tensors{time.unsqueezed(0)}, next[0]));
      return next;
    });
  }
};

Tensors all_layers(const Cell& cell, Call& call) {
  Builder& b = call.builder;
  const auto flag = [&](std::string_view name) { return unpack<bool>(call.named(name)); };
  const auto input = call.arg<Term>(0);
  const Terms initial = state_of(call);
  const auto params = call.arg<Tensors>(2);
  const auto layers = unpack<int64_t>(call.named("num_layers"));
  const int64_t directions = flag("bidirectional") ? 2 : 1;
  require_floats(input);
  if (input.rank() != 3) fail("input {} must have 3 dims", input);
  Term x = flag("batch_first") ? input.transposed(0, 1) : input;
  require(b, x.size(0) > 0, "input {} has no steps", input);
  for (const Term& part : initial) {
    require(b,
            Condition(part.rank() == 3) &&
                equal_sizes(Sizes(part.shape()).take_front(2), {Size(layers) * directions, x.size(1)}),
            "the state {} must have a row for each layer, direction and sequence of {}", part, input);
  }
  const bool has_biases = flag("has_biases");
  const int64_t plain = has_biases ? 4 : 2;
  const bool projects = initial.size() == 2 && layers > 0 && std::ssize(params) == (plain + 1) * layers * directions;
  const int64_t each = plain + (projects ? 1 : 0);
  if (layers < 1 || std::ssize(params) != each * layers * directions)
    fail("{} do not suit {}", counted(params.size(), "parameter"), counted(layers, "layer"));
  std::vector<Tensors> last(initial.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0) x = x("dropout", call.named("dropout"), flag("train"));
    Tensors outputs;
    for (int64_t row = layer * directions; row < (layer + 1) * directions; ++row) {
      const auto param = [&](int64_t which) { return x.of(params[row * each + which]); };
      Terms state;
      for (const Term& part : initial) state.push_back(part.selected(0, row));
      Terms weights{param(1)};
      for (int64_t which = has_biases ? 3 : 2; which < each; ++which) weights.push_back(param(which));
      require_widths(cell, state, param(0), param(1));
      const Term from_inputs = x("linear", param(0), has_biases ? Value(param(2)) : Value());
      state = Pass{cell, has_biases, projects, !outputs.empty()}.run(from_inputs, state, weights);
      outputs.push_back(state.pop_back_val());
      for (size_t i = 0; i < state.size(); ++i) last[i].push_back(state[i]);
    }
    x = x.of(directions == 1 ? outputs[0] : cat(b, outputs, 2));
  }
  Tensors results{flag("batch_first") ? x.transposed(0, 1) : x};
  for (const Tensors& parts : last) results.push_back(b("stack", {parts}));
  return results;
}

}  // namespace

void define_recurrent(Registry& ops) {
  for (const Cell& cell : kCells) {
    add_declared(ops, fmt::format("{}_cell", cell.name), fmt::format("One step of a {}.", cell.doc),
                 [&cell](Call& call) { return one_step(cell, call); });
    Op layers = declared(fmt::format("{}.input", cell.name), fmt::format("Layers of a {}, over a sequence.", cell.doc),
                         [&cell](Call& call) { return all_layers(cell, call); });
    layers.is_random = [](const Args& args) { return unpack<double>(args[5]) > 0 && unpack<bool>(args[6]); };
    add_composite(ops, std::move(layers));
  }
}

}  // namespace primref
