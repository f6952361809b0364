// Random calls of every op and random programs, valid and not, answered by the reference.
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
};

class Generator {
 public:
  /// An error if there is no op to draw.
  explicit Generator(GeneratorOptions options);

  /// The same for the same options and number, on any machine.
  Case generate(uint64_t number) const;

 private:
  GeneratorOptions options_;
  /// The overloads of each family. One that matters more stands here several times.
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
