// Turns ordinary typed functions into the stages of an op: its meta rule, its loop, its rule, or a backend's kernel.
#pragma once

#include <primref/graph/checker.h>

#include <array>
#include <functional>

namespace primref {

class Builder;
struct Op;

/// One application of an op, as it passes through the stages.
struct Call {
  /// Completes and type-checks the arguments, and runs the meta rule.
  Call(Builder& builder, const Op& op, Args args, Checker::SymbolSource new_symbol = {});
  /// Takes the arguments as they are, and the results on trust.
  Call(Builder& builder, const Op& op, Args args, Results results);

  Builder& builder;
  const Op& op;
  Args args;
  Checker checks;
  Results results;

  template <class T>
  T arg(size_t position) const {
    return unpack<T>(args[position]);
  }
  template <class T>
  T arg(std::string_view parameter) const {
    return unpack<T>(named(parameter));
  }
  /// The first argument and the first result, which must be tensors.
  const Tensor& self() const { return args.front().tensor(); }
  const Tensor& result() const { return results.front().tensor(); }
  /// For a function that serves several overloads: None if this one has no such parameter.
  const Value& named(std::string_view parameter) const;
};

/// As a parameter of a loop or a rule: the first result, as the meta rule planned it.
struct Result : Tensor {};

/// Wraps a function whose parameters are the op's leading arguments, in order and in any types that `unpack` knows.
/// Among them may stand a `Checker&`, a `Builder&`, a `Call&` or a `Result`. What it returns becomes the results.
class Stage {
 public:
  Stage() = default;
  template <class Function>
  requires(!std::is_same_v<Function, Stage>) Stage(Function function)  // NOLINT(google-explicit-constructor)
      : Stage(function, static_cast<decltype(std::function(function))*>(nullptr)) {}
  Stage(const Stage& other);
  Stage(Stage&& other) noexcept;
  Stage& operator=(const Stage& other);
  Stage& operator=(Stage&& other) noexcept;
  ~Stage();

  explicit operator bool() const { return function_ != nullptr; }
  void operator()(Call& call) const {
    if (function_ == nullptr) throw std::bad_function_call();
    run_(function_.get(), call);
  }
  /// How many of the op's arguments the function takes.
  size_t arity() const { return arity_; }

 private:
  template <class P, class T = std::remove_cvref_t<P>>
  static constexpr size_t kTakesArgument =
      std::is_same_v<T, Checker> || std::is_same_v<T, Builder> || std::is_same_v<T, Call> || std::is_same_v<T, Result>
          ? 0
          : 1;

  static const Tensor& tensor_at(const Call& call, size_t position);

  /// A function that takes the call can change its arguments, so it gets copies of them.
  template <class P, bool kCopies>
  static decltype(auto) supply(Call& call, size_t position) {
    using T = std::remove_cvref_t<P>;
    if constexpr (std::is_same_v<T, Checker>) {
      return (call.checks);
    } else if constexpr (std::is_same_v<T, Builder>) {
      return (call.builder);
    } else if constexpr (std::is_same_v<T, Call>) {
      return (call);
    } else if constexpr (std::is_same_v<T, Result>) {
      return Result{call.results.front().tensor()};
    } else if constexpr (std::is_same_v<P, const Tensor&> && !kCopies) {
      return tensor_at(call, position);
    } else if constexpr (std::is_same_v<P, const Value&> && !kCopies) {
      return call.args[position];
    } else {
      return call.arg<T>(position);
    }
  }

  static void deliver(Call& call, Results&& results);
  static void deliver(Call& call, const Results& results);
  static void deliver(Call& call, const Tensors& results);
  static void deliver_one(Call& call, Value&& result);
  template <class One>
  requires std::is_base_of_v<Tensor, One> || std::is_same_v<One, Size>
  static void deliver(Call& call, One result) { deliver_one(call, std::move(result)); }

  template <class Function, class R, class... P>
  static void run(const void* function, Call& call) {
    constexpr bool kTakesCall = (std::is_same_v<std::remove_cvref_t<P>, Call> || ...);
    // Braces evaluate from left to right, so the count can advance as it goes.
    [[maybe_unused]] size_t next = 0;
    const std::array<size_t, sizeof...(P)> positions{std::exchange(next, next + kTakesArgument<P>)...};
    const auto invoke = [&]<size_t... I>(std::index_sequence<I...>) {
      return (*static_cast<const Function*>(function))(supply<P, kTakesCall>(call, positions[I])...);
    };
    if constexpr (std::is_void_v<R>) {
      invoke(std::index_sequence_for<P...>());
    } else {
      deliver(call, invoke(std::index_sequence_for<P...>()));
    }
  }
  template <class Function>
  static void destroy(const void* function) {
    delete static_cast<const Function*>(function);
  }

  // A std::function would do, but one for each stage of each op is slow to compile.
  using Run = void (*)(const void* function, Call& call);
  template <class Function, class R, class... P>
  Stage(Function& function, std::function<R(P...)>* /*type*/)
      : Stage(new Function(std::move(function)), destroy<Function>, run<Function, R, P...>,
              (kTakesArgument<P> + ... + 0)) {}
  Stage(const void* function, void (*destroy)(const void*), Run run, size_t arity);

  std::shared_ptr<const void> function_;
  Run run_ = nullptr;
  size_t arity_ = 0;
};

}  // namespace primref
