#include "machine.h"

#include <utility>

namespace primref::cuda {
namespace {

thread_local const Alarm* shared_alarm = nullptr;

/// Whoever shares the alarm waits for it, so a single call has nothing to wait for.
class BorrowedSignal final : public Signal {
 public:
  explicit BorrowedSignal(Alarm alarm) : alarm_(alarm) {}

  Alarm alarm() const override { return alarm_; }
  void mark() override {}
  bool was_raised() override { return false; }

 private:
  Alarm alarm_;
};

}  // namespace

SharedAlarm::SharedAlarm(Alarm alarm) : alarm_(alarm), outer_(std::exchange(shared_alarm, &alarm_)) {}
SharedAlarm::~SharedAlarm() { shared_alarm = outer_; }

std::shared_ptr<Signal> Machine::new_signal() {
  return shared_alarm != nullptr ? std::make_shared<BorrowedSignal>(*shared_alarm) : new_own_signal();
}

}  // namespace primref::cuda
