#pragma once

#include <string>
#include <vector>

#include "cpu/kernels.h"

namespace rgbw {

// The instruction sets that this CPU has, best last.
std::vector<std::string> instruction_sets();

void use_instruction_set(const std::string& name);

const CpuKernels& cpu_kernels();

}  // namespace rgbw
