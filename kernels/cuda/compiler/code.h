// The text of one kernel while it is written. Each statement goes before the innermost loop if it does not depend on
// that, and equal expressions are computed once.
#pragma once

#include <llvm/ADT/DenseSet.h>
#include <llvm/ADT/StringMap.h>

#include <variant>

#include "expr.h"

namespace primref::cuda::compiler {

struct KernelSource {
  /// Stands for the three words of the run's alarm.
  struct AlarmWords {};
  struct Address {
    Buffer* buffer;
    int64_t byte_offset;
  };
  using Argument = std::variant<Address, uint64_t, AlarmWords>;

  std::string text;
  std::vector<Argument> arguments;
  uint32_t blocks = 0;
  uint32_t threads = 0;
};

struct SourceOptions {
  /// Counts and offsets from here on need 64 bits.
  int64_t wide_offset;
  /// As in `PlanRequest`. Any other large number is an argument.
  const llvm::DenseSet<int64_t>* fixed_sizes;
};

std::string_view type_name(DType dtype);

class Code {
 public:
  using Tags = IndexAlgebra::Tags;
  static constexpr Tags kOfLane = 1;
  static constexpr Tags kOfLoop = 2;

  /// A C++ expression without effects. With `kOfLane` it mentions the lane `k`.
  struct Text {
    std::string text;
    Tags tags = 0;
  };

  Code(int64_t lanes, const SourceOptions& options);

  /// A variable that holds the expression, for each lane if need be.
  Text define(std::string_view type, const Text& value);
  /// A variable of type `Offset` in [0, extent), as an index.
  Index define_index(const Text& value, int64_t extent);
  /// The index of a variable that a loop declares.
  Index name_index(const Text& variable, int64_t extent);
  std::string new_name() { return fmt::format("v{}", names_++); }
  /// The statement, once for each lane if its tags say so.
  std::string for_lanes(const std::string& statement, Tags tags) const;

  void add(const std::string& statement, Tags tags = 0);
  /// Later statements with `kOfLoop` form the loop's body, which `close_loop` returns.
  void open_loop() { bodies_.emplace_back(); }
  std::string close_loop();

  Text print(const Index& x);
  std::string number(int64_t value);
  Text constant(const Expr& x);
  /// The address of an element. It is an argument, so kernels that differ only in their windows have one source.
  std::string pointer(const Window& home, int64_t element, bool is_written);
  std::string alarm();
  Text load(const Window& home, const Position& at);
  std::string store(const Window& home, const Position& at, const Text& value);

  /// `largest` is the greatest count or offset that the kernel meets, apart from those of its loads and stores.
  KernelSource finish(int64_t blocks, int64_t threads, int64_t largest);

  IndexAlgebra algebra;
  const int64_t lanes;
  /// The number of the lane.
  Index lane;

 private:
  /// The offset of the first lane, and how many bytes can move at once, if the lanes are neighbours in memory.
  std::optional<std::pair<Index, int64_t>> as_wide_access(const Window& home, const Index& offset) const;
  /// A pointer, and the part of the offset that is to be added to it.
  std::pair<std::string, Text> address(const Window& home, Index offset, bool is_written);
  Index offset_in(const Window& home, const Position& at);
  std::string new_argument(KernelSource::Argument argument, std::string_view type, std::string_view conversion);

  const SourceOptions& options_;
  std::vector<KernelSource::Argument> arguments_;
  int words_ = 0;
  int names_ = 0;
  int64_t largest_ = 0;
  std::string declarations_;
  /// The kernel's own, and then that of each open loop.
  std::vector<std::string> bodies_{1};
  llvm::StringMap<Text> defined_;
  std::map<size_t, Text> atoms_;
  /// For each use of a buffer, the arguments that point into it, by their elements.
  std::map<std::tuple<Buffer*, DType, bool>, std::map<int64_t, std::string>> pointers_;
  std::map<int64_t, std::string> numbers_;
};

}  // namespace primref::cuda::compiler
