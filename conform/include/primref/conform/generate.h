// Random calls of the indexing family and of every prim, valid and not, answered by the reference.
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

}  // namespace primref
