// What a PyTorch program depends on without saying so: the default dtype, and autocast. Reading an export makes both
// explicit. Writing it back keeps them from acting a second time, on the lowered ops.
#pragma once

#include <primref/io/json.h>

#include "autocast.h"

namespace primref {

struct Ambient {
  DType default_dtype = DType::float32;
  AutocastState autocast;

  /// As a graph's calling convention keeps it.
  static Ambient of(const Graph& graph);
  void add_to(JsonObject& convention) const;

  bool is_plain() const { return default_dtype == DType::float32 && autocast.dtypes.empty(); }

  /// Changes the arguments so that the call means the same without this state. If the call needs other ops for that,
  /// this makes those calls and returns their results.
  std::optional<Results> spell_out(Builder& b, std::string_view device, const Op& op, Args& args,
                                   RecordedDTypes recorded) const;

  /// The states that differ from this in the default dtype, or in autocast on one device.
  std::vector<Ambient> alternatives(std::string_view device) const;

  friend bool operator==(const Ambient&, const Ambient&) = default;
};

/// The graph as PyTorch has to run it in the state in which it was exported. Nothing if that state is plain.
std::optional<Graph> shielded_from_ambient(const Graph& graph, std::string_view device);

}  // namespace primref
