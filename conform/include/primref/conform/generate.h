// Random calls of every op and random programs, valid and not, answered by the reference.
//
//   const Generator generator({.seed = 1, .dtypes = {DType::float32}});
//   const Verdict verdict = check_case(generator.generate(0), eager_subject(backend), {.derives_bounds = true});
#pragma once

#include <primref/conform/case.h>

namespace primref {

struct GeneratorOptions {
  uint64_t seed = 0;
  /// Which overloads to draw, by their full names. All, if left out.
  std::function<bool(std::string_view)> wants;
  /// An empty set stands for all.
  DTypeSet dtypes;
  DTypeSet index_dtypes;
  /// False gives programs contiguous inputs only.
  bool strided = true;
  /// Whether a few small tensors lie on storages of more than 2^31 elements, of which only a few pages are touched.
  bool huge_strides = true;
  /// No argument or result is larger, and none has huge strides.
  std::optional<int64_t> max_elements;
  /// If a model is given, its nodes are drawn in turn as the calls, each time with other values.
  std::shared_ptr<const Graph> model;
};

class Generator {
 public:
  /// An error if there is no op to draw.
  explicit Generator(GeneratorOptions options);

  /// The same for the same options and number, on any machine.
  Case generate(uint64_t number) const;
  /// How many distinct calls of the model it draws.
  size_t model_call_count() const { return model_calls_.size(); }

 private:
  Case draw(uint64_t number) const;
  Case draw_from_model(uint64_t number) const;

  GeneratorOptions options_;
  std::vector<Invocation> model_calls_;
  /// The overloads of each family. An important family is listed several times, so that it is drawn more often.
  std::vector<std::vector<std::string>> families_;
};

/// Draws graphs of 2 to 30 ops. One with symbolic sizes is run at several.
class ProgramGenerator {
 public:
  /// An error if no op that is wanted can be a step of a program.
  explicit ProgramGenerator(GeneratorOptions options);

  /// The same for the same options and number, on any machine.
  Case generate(uint64_t number) const;

 private:
  GeneratorOptions options_;
  /// A step draws a group, and then one of its ops.
  std::vector<std::vector<const Op*>> groups_;
};

/// For a fuzzer: a call in which each byte makes one choice. Its numbers may be absurd, so it has not been run.
Invocation call_from_bytes(const Op& op, std::string_view bytes);

}  // namespace primref
