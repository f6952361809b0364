#include "nursery.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

namespace primref {
namespace {

struct Order {
  enum class Kind : uint8_t { fork, become_worker, wait };
  Kind kind;
  /// The process to pass to `waitpid`.
  pid_t id = 0;
  int flags = 0;
};

struct Reply {
  /// The child's id, or the result of `waitpid`. 0 if the nursery itself has become the worker.
  pid_t id = 0;
  int status = 0;
};

/// The descriptors that a new worker gets: its end of the socket, its standard output and its standard error.
using Files = std::array<int, 3>;

/// An order with room for the files that go with it.
struct Envelope {
  Order order{};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Files))> control{};
  iovec content{&order, sizeof order};
  msghdr header{.msg_iov = &content, .msg_iovlen = 1, .msg_control = control.data(), .msg_controllen = control.size()};
};

std::optional<Reply> ask(const Child& nursery, Order order, const std::optional<Files>& files, double seconds) {
  Envelope envelope{order};
  if (files) {
    cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
    *rights = {.cmsg_len = CMSG_LEN(sizeof(Files)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    std::memcpy(CMSG_DATA(rights), files->data(), sizeof(Files));
  } else {
    envelope.header.msg_controllen = 0;
  }
  if (sendmsg(nursery.socket(), &envelope.header, MSG_NOSIGNAL) < 0) return std::nullopt;
  pollfd events{nursery.socket(), POLLIN};
  const auto milliseconds = static_cast<int>(std::min(seconds * 1000, double{INT_MAX}));
  Reply reply;
  const bool has_reply = TEMP_FAILURE_RETRY(poll(&events, 1, milliseconds)) > 0 &&
                         recv(nursery.socket(), &reply, sizeof reply, MSG_WAITALL) == sizeof reply;
  return has_reply ? std::optional(reply) : std::nullopt;
}

/// A fork has none of its parent's other threads, and must not share a device's runtime with it.
bool has_threads_or_devices() {
  constexpr unsigned kMemoryDevices = 1;  // /dev/null, /dev/urandom and their like
  const auto is_device = [](const std::filesystem::directory_entry& entry) {
    const int number = std::stoi(entry.path().filename());
    struct stat file {};
    return fstat(number, &file) == 0 && S_ISCHR(file.st_mode) && major(file.st_rdev) != kMemoryDevices &&
           isatty(number) == 0;
  };
  using Folder = std::filesystem::directory_iterator;
  return std::distance(Folder("/proc/self/task"), Folder()) > 1 ||
         std::any_of(Folder("/proc/self/fd"), Folder(), is_device);
}

/// The last lines of what was written to a file from `start` on.
std::string tail_of(const Descriptor& file, off_t start) {
  constexpr off_t kShown = 1500;
  const off_t end = lseek(file.get(), 0, SEEK_CUR);
  std::string text(std::clamp<off_t>(end - start, 0, kShown), ' ');
  text.resize(std::max<ssize_t>(pread(file.get(), text.data(), text.size(), end - std::ssize(text)), 0));
  llvm::StringRef lines = text;
  if (end - start > kShown && lines.rtrim().contains('\n')) lines = lines.split('\n').second;
  return lines.trim().str();
}

/// Puts the process in a group of its own, so that killing the group also kills the process's children.
void settle_in(int output, int errors) {
  setpgid(0, 0);
  dup2(output, STDOUT_FILENO);
  dup2(errors, STDERR_FILENO);
}

}  // namespace

Transcript::Transcript() : output(memfd_create("output", MFD_CLOEXEC)), errors(memfd_create("errors", MFD_CLOEXEC)) {}

std::string Transcript::last_words() const {
  const std::string words = tail_of(errors, forgotten);
  return words.empty() ? tail_of(output, 0) : words;
}

void Transcript::forget() { forgotten = lseek(errors.get(), 0, SEEK_CUR); }

Birth Nursery::spawn(double seconds) {
  // A nursery that still has forks to wait for cannot become a worker.
  if (!may_fork_ && loaded_.child.use_count() > 1) loaded_ = {};
  if (!loaded_.child) {
    loaded_.transcript = std::make_shared<Transcript>();
    loaded_.child = std::make_shared<Child>([&](int socket) {
      settle_in(loaded_.transcript->output.get(), loaded_.transcript->errors.get());
      dup2(Descriptor(open("/dev/null", O_RDONLY)).get(), STDIN_FILENO);
      fcntl(socket, F_SETFD, 0);
      body_(socket);
    });
  }
  auto [ours, theirs] = socket_pair();
  const auto transcript = std::make_shared<Transcript>();
  const Files files{theirs.get(), transcript->output.get(), transcript->errors.get()};
  const std::optional<Reply> reply = may_fork_ ? ask(*loaded_.child, {Order::Kind::fork}, files, seconds)
                                               : ask(*loaded_.child, {Order::Kind::become_worker}, {}, seconds);
  if (!reply || reply->id == 0) return may_fork_ = false, std::exchange(loaded_, {});

  const auto wait = [nursery = loaded_.child, seconds](pid_t id, int* status, int flags) {
    const Reply waited = ask(*nursery, {Order::Kind::wait, id, flags}, {}, seconds).value_or(Reply{-1});
    *status = waited.status;
    return waited.id;
  };
  return {std::make_shared<Child>(std::move(ours), reply->id, wait), transcript, true};
}

int await_worker(int socket, llvm::function_ref<int()> fork) {
  for (bool is_first = true;; is_first = false) {
    Envelope envelope;
    if (TEMP_FAILURE_RETRY(recvmsg(socket, &envelope.header, MSG_CMSG_CLOEXEC)) <= 0) _exit(0);
    const Order& order = envelope.order;
    Reply reply;
    if (order.kind == Order::Kind::wait) reply.id = waitpid(order.id, &reply.status, order.flags);
    if (order.kind == Order::Kind::fork) {
      Files files{};
      std::memcpy(files.data(), CMSG_DATA(CMSG_FIRSTHDR(&envelope.header)), sizeof files);
      const Descriptor theirs(files[0]);
      const Descriptor output(files[1]);
      const Descriptor errors(files[2]);
      std::fflush(nullptr);
      reply.id = checked(fork());
      if (reply.id == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        settle_in(output.get(), errors.get());
        return dup3(theirs.get(), socket, O_CLOEXEC);
      }
      // Count threads only after the fork, since a library such as OpenBLAS ends its own threads when the process
      // forks.
      if (is_first && has_threads_or_devices()) {
        kill(reply.id, SIGKILL);
        waitpid(std::exchange(reply.id, 0), nullptr, 0);
      }
    }
    send_all(socket, {reinterpret_cast<const char*>(&reply), sizeof reply});
    if (order.kind != Order::Kind::wait && reply.id == 0) return socket;
  }
}

}  // namespace primref
