// What can be wrong with a backend's answer.
#pragma once

#include <bitset>
#include <cmath>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace primref {

enum class Check : uint8_t {
  values,
  dtype,
  shape,
  strides,
  aliasing,
  inputs,     ///< An argument changed where the op doesn't write.
  guards,     ///< A write outside a buffer.
  refusals,   ///< An invalid call was accepted.
  atomicity,  ///< A call that was refused had begun to write its result.
  support,    ///< A valid call was refused, or one that the backend declared was skipped.
  repeatability,
  output,  ///< It printed to standard output.
  crash,
  hang,
};

/// In the order of Check.
std::span<const std::string_view> check_names();
inline std::string_view describe(Check check) { return check_names()[static_cast<size_t>(check)]; }
Check parse_check(std::string_view name);

class CheckSet {
 public:
  void insert(Check check) { bits_.set(static_cast<size_t>(check)); }
  void insert(CheckSet more) { bits_ |= more.bits_; }
  bool contains(Check check) const { return bits_[static_cast<size_t>(check)]; }

 private:
  std::bitset<32> bits_;
};

/// Checks to switch off, by their names. An error for a crash or a hang, which leave nothing else to check.
CheckSet parse_optional_checks(std::span<const std::string> names);

struct Finding {
  Check check;
  std::string message;
};

/// Thrown by a subject that has itself seen the backend go wrong.
class Fault : public std::runtime_error {
 public:
  Fault(Check check, const std::string& message) : std::runtime_error(message), check(check) {}
  Check check;
};

/// The furthest that an element of the results lies from the expected one.
struct Deviation {
  double absolute = INFINITY;
  double relative = INFINITY;
};

struct Verdict {
  enum class Status : uint8_t { passed, failed, skipped };

  static Verdict skip(std::string reason) { return {Status::skipped, std::move(reason)}; }
  /// No check has failed, but the bounds are so wide that a result of zeros would have passed. It counts as skipped.
  static Verdict inconclusive();
  bool is_inconclusive() const;
  /// Fails the case. Only the first finding of each check is kept.
  void add(Check check, std::string message);
  /// Null if that check has found nothing.
  const Finding* find(Check check) const;

  Status status = Status::passed;
  /// Why it was skipped, or its first finding.
  std::string reason;
  std::vector<Finding> findings;
  /// A failed case's results as a JSON list, if they are small.
  std::string actual;
  /// Of a case that has failed on values.
  Deviation deviation;
};

}  // namespace primref
