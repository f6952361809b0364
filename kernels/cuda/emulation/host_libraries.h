// Stands in for NVIDIA's libraries with the reference's ops. It declines the layouts that they decline, and refuses
// addresses that break a problem's promise. It says nothing about the calls into the real libraries.
#pragma once

#include "../libraries/libraries.h"
#include "../machine.h"

namespace primref::cuda {

std::unique_ptr<Libraries> host_libraries(Machine& machine);

/// Queues primref's own attention kernel, whose real source runs with stand-ins for the tensor cores.
void attend_on_host(const Attend& call);

}  // namespace primref::cuda
