// A process that loads a backend's code once, and forks each worker from itself. A restart then imports nothing again.
#pragma once

#include <primref/conform/worker.h>

#include "process.h"

namespace primref {

/// The files that take a process's standard output and standard error.
struct Transcript {
  Transcript();

  /// The process's last lines of output, to end a message with. Empty if the process has written nothing.
  std::string last_words() const;
  /// Leaves the standard error so far out of `last_words`.
  void forget();

  Descriptor output;
  Descriptor errors;
  off_t forgotten = 0;
};

/// A process that has been asked for, or why there is none.
struct Birth {
  std::shared_ptr<Child> child;
  std::shared_ptr<Transcript> transcript;
  /// The process is a fork of the nursery, and not the nursery itself.
  bool is_fork = false;
};

class Nursery {
 public:
  explicit Nursery(Worker::Body body) : body_(std::move(body)) {}

  /// If the nursery dies or hangs while loading the backend, the nursery itself is returned, so that the caller reports
  /// the failure.
  Birth spawn(double seconds);
  /// From here on, each worker loads the backend's code for itself.
  void stop_forking() { may_fork_ = false; }

 private:
  Worker::Body body_;
  Birth loaded_;
  bool may_fork_ = true;
};

}  // namespace primref
