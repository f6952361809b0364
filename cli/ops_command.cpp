#include "commands.h"
namespace primref::cli {
int ops_command(const Options&) { return kBadInput; }
}  // namespace primref::cli
