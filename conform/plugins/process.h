// Child processes that never outlive their parent.
#pragma once

#include <llvm/ADT/STLFunctionalExtras.h>
#include <sys/types.h>

#include <functional>
#include <string>
#include <string_view>
#include <utility>

namespace primref {

/// What a system call returned, or an error if that failed.
int checked(int result);

/// An open file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  /// Takes what a system call returned, and is an error if that failed.
  explicit Descriptor(int number);
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor();

  int get() const { return number_; }

 private:
  int number_ = -1;
};

std::pair<Descriptor, Descriptor> socket_pair();

/// A process and a socket to it. The destructor kills the process.
class Child {
 public:
  /// `body` runs in a fork, with its own end of the socket.
  explicit Child(llvm::function_ref<void(int socket)> body);
  /// For a process that another process has forked. `wait` asks that parent, in place of `waitpid`.
  using Wait = std::function<pid_t(pid_t id, int* status, int flags)>;
  Child(Descriptor socket, pid_t id, Wait wait) : socket_(std::move(socket)), id_(id), wait_(std::move(wait)) {}
  Child(const Child&) = delete;
  ~Child();

  int socket() const { return socket_.get(); }
  /// Waits for its end: "was killed by signal 11 (Segmentation fault)" or "exited with status 3".
  std::string cause_of_death();

 private:
  Descriptor socket_;
  pid_t id_ = 0;
  Wait wait_;
};

/// False if the other end has gone.
bool send_all(int socket, std::string_view bytes);
/// Appends what has arrived, and waits if nothing has. False if the other end has gone.
bool receive_some(int socket, std::string& buffer);

}  // namespace primref
