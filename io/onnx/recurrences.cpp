// Recurrent layers. PyTorch's op is a stack of them, and each becomes one LSTM, GRU or RNN.
#include <primref/meta/dims.h>

#include "table.h"

namespace primref::onnx {
namespace {

struct Cell {
  std::string_view type;
  /// For each of ONNX's gates, its place among PyTorch's.
  Ints gates;
  /// Only that of an RNN has to be named.
  std::string_view activation;
};

/// A weight or a bias with its gates in ONNX's order. The runtime computes this once, when it loads the model.
Ssa reordered(Function& f, const Ssa& parameter, const Cell& cell, const Size& width) {
  Ssas gates;
  for (const int64_t gate : cell.gates) gates.push_back(f.slice(parameter, 0, width * gate, width));
  return f.concatenate(gates, 0);
}

Ssa stacked(Function& f, Ssas values) {
  for (Ssa& value : values) value = f.reshape(value, with_new_dim(value.shape, 0, 1));
  return f.concatenate(values, 0);
}

Ssas recurrence(const Step& s, const Cell& cell) {
  Function& f = s.f;
  const Ssas parameters = s.operands("params");
  const Ssas states = s.given("hx").get_if<Tensor>() != nullptr ? Ssas{s.operand("hx")} : s.operands("hx");
  const auto layers = s.arg<int64_t>("num_layers");
  const int64_t directions = s.arg<bool>("bidirectional") ? 2 : 1;
  const bool has_biases = s.arg<bool>("has_biases");
  const int64_t each = has_biases ? 4 : 2;
  const Size width = states.front().shape.back();
  const bool has_projections = std::ssize(parameters) != layers * directions * each;
  const bool drops = s.arg<bool>("train") && s.arg<double>("dropout") > 0;
  const auto has_dtype = [&](const Ssa& operand) { return operand.dtype == s.dtype(); };
  if (has_projections || drops || !width.is_concrete() || s.self().rank() != 3 ||
      !llvm::all_of(s.operands(), has_dtype))
    return declined();

  Attributes attributes{{"hidden_size", width.value()},
                        {"direction", std::string_view(directions == 2 ? "bidirectional" : "forward")}};
  if (!cell.activation.empty()) attributes.push_back({"activations", Texts(directions, cell.activation)});
  if (cell.type == "GRU") attributes.push_back({"linear_before_reset", int64_t{1}});
  const Ints time_first = s.arg<bool>("batch_first") ? Ints{1, 0, 2} : iota(3);
  Ssa sequence = f.transpose(s.self(), time_first);
  const Size steps = sequence.shape[0];
  const Size batch = sequence.shape[1];
  std::vector<Ssas> last_states(states.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    // A direction has the weights for the input and for the state, and then their biases.
    const auto joined_parameters = [&](const Ints& places) {
      Ssas per_direction;
      for (int64_t direction = 0; direction < directions; ++direction) {
        Ssas parts;
        for (const int64_t place : places)
          parts.push_back(reordered(f, parameters[(layer * directions + direction) * each + place], cell, width));
        per_direction.push_back(f.concatenate(parts, 0));
      }
      return stacked(f, per_direction);
    };
    const Ssa no_lengths;
    Ssas inputs{sequence, joined_parameters({0}), joined_parameters({1}),
                has_biases ? joined_parameters({2, 3}) : Ssa(), no_lengths};
    Ssas results{{.dtype = s.dtype(), .shape = {steps, directions, batch, width}}};
    for (const Ssa& state : states) {
      inputs.push_back(f.slice(state, 0, layer * directions, directions));
      results.push_back(inputs.back());
    }
    results = f.op(cell.type, inputs, results, attributes);
    sequence = f.reshape(f.transpose(results.front(), {0, 2, 1, 3}), {steps, batch, width * directions});
    for (size_t state = 0; state < states.size(); ++state) last_states[state].push_back(results[state + 1]);
  }
  Ssas results{f.transpose(sequence, time_first)};
  for (const Ssas& per_layer : last_states) results.push_back(f.concatenate(per_layer, 0));
  // The runtime clips the input of each gate, which drops a NaN.
  return f.repaired_unless_finite(results, s.operands(), [&] { return f.by_rule(s.node); });
}

}  // namespace

void add_recurrences(Table& table) {
  for (const auto& [op, cell] : {std::pair{"lstm.input", Cell{"LSTM", {0, 3, 1, 2}}},
                                 {"gru.input", {"GRU", {1, 0, 2}}},
                                 {"rnn_tanh.input", {"RNN", {0}, "Tanh"}},
                                 {"rnn_relu.input", {"RNN", {0}, "Relu"}}})
    add_layer(table, op, cell.type, [cell = cell](const Step& s) { return recurrence(s, cell); });
}

}  // namespace primref::onnx
