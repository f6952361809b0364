#include "process.h"

#include <primref/core/error.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <thread>

namespace primref {

int checked(int result) {
  if (result < 0) fail(ErrorKind::system, "cannot start a process: {}", std::generic_category().message(errno));
  return result;
}

Descriptor::Descriptor(int number) : number_(checked(number)) {}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::pair<Descriptor, Descriptor> socket_pair() {
  std::array<int, 2> ends{};
  checked(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()));
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

Child::Child(llvm::function_ref<void(int socket)> body) : wait_(waitpid) {
  Descriptor theirs;
  std::tie(socket_, theirs) = socket_pair();
  std::fflush(nullptr);
  id_ = checked(fork());
  if (id_ != 0) return;

  socket_ = {};
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  // A crash should be quick and plain, whatever handlers the parent has.
  const rlimit no_core{};
  setrlimit(RLIMIT_CORE, &no_core);
  for (const int number : {SIGSEGV, SIGBUS, SIGABRT, SIGFPE, SIGILL, SIGINT, SIGTERM}) std::signal(number, SIG_DFL);
  try {
    body(theirs.get());
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    _exit(1);
  }
  _exit(0);
}

Child::~Child() {
  if (id_ == 0) return;
  // If the child leads a process group, kill the group too.
  kill(-id_, SIGKILL);
  kill(id_, SIGKILL);
  int status = 0;
  wait_(id_, &status, 0);
}

std::string Child::cause_of_death() {
  int status = 0;
  for (int waits = 0; wait_(id_, &status, WNOHANG) == 0; ++waits) {
    if (waits == 5000) return "closed its output";
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  kill(-std::exchange(id_, 0), SIGKILL);  // what it has started
  // A shell reports its command's signal as a status.
  const int by_shell = WIFEXITED(status) && WEXITSTATUS(status) > 128 ? WEXITSTATUS(status) - 128 : 0;
  const int number = WIFSIGNALED(status) ? WTERMSIG(status) : by_shell;
  if (number == 0 || number >= SIGRTMIN) return fmt::format("exited with status {}", WEXITSTATUS(status));
  return fmt::format("was killed by signal {} ({})", number, strsignal(number));
}

bool send_all(int socket, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket, bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(sent, 0));
  }
  return true;
}

bool receive_some(int socket, std::string& buffer) {
  std::array<char, 64 << 10> chunk;
  const ssize_t count = read(socket, chunk.data(), chunk.size());
  if (count > 0) buffer.append(chunk.data(), count);
  return count > 0 || (count < 0 && errno == EINTR);
}

}  // namespace primref
