// The entry points that load modules and launch their kernels, directly or in graphs.
#include <algorithm>
#include <cstring>
#include <deque>
#include <fstream>

#include "driver/gpu.hpp"
#include "machine/launch.hpp"

struct CUfunc_st {
  int static_shared_bytes() const {
    return static_cast<int>(code->syntax.dynamic_shared_address -
                            tenon::emulator::kFirstSharedAddress);
  }

  std::shared_ptr<const tenon::emulator::Module> code;
  std::string_view name;
  const tenon::emulator::Function* kernel = nullptr;
  int most_dynamic_shared_bytes = 0;
};

struct CUmod_st {
  std::map<std::string_view, CUfunc_st> kernels;
};

struct CUgraphNode_st {
  tenon::emulator::Launch launch;
};

/// Its nodes run in the order in which they were added.
struct CUgraph_st {
  std::deque<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  CUgraph_st graph;
};

namespace tenon::emulator {
namespace {

constexpr int kSharedBytesWithoutOptIn = 48 << 10;

CUmodule load_module(Gpu& gpu, const char* image) {
  if (std::string_view(image).starts_with("\177ELF")) {
    fail(CUDA_ERROR_NO_BINARY_FOR_GPU,
         "the module is a cubin, not PTX: give the emulator a kernel cache of its own");
  }
  const auto code = std::make_shared<const Module>(image, gpu.memory);
  auto loaded = std::make_unique<CUmod_st>();
  for (const auto& [name, function] : code->syntax.functions) {
    if (function.is_kernel) {
      CUfunc_st& kernel = loaded->kernels[name] = {code, name, &function};
      kernel.most_dynamic_shared_bytes = kSharedBytesWithoutOptIn - kernel.static_shared_bytes();
      if (kernel.most_dynamic_shared_bytes < 0) {
        fail(CUDA_ERROR_INVALID_PTX, "kernel ", name, " has over 48 KiB of static shared memory");
      }
    }
  }
  return loaded.release();
}

/// From a CUlaunchConfig or a graph's node, which name their sizes alike. Copies the parameters.
template <class Shape>
Launch make_launch(const CUfunc_st& function, const Shape& shape, void** parameters) {
  const Function& kernel = *function.kernel;
  Launch launch{function.code,
                function.name,
                &kernel,
                {shape.gridDimX, shape.gridDimY, shape.gridDimZ},
                {shape.blockDimX, shape.blockDimY, shape.blockDimZ},
                kernel.cluster_size,
                shape.sharedMemBytes,
                std::vector<std::byte>(kernel.parameter_bytes)};
  if (launch.thread_count() == 0 || launch.thread_count() > kernel.most_threads) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel ", launch.name, " takes 1 to ", kernel.most_threads,
         " threads, not ", launch.thread_count());
  }
  if (std::ranges::min(launch.grid) == 0 || launch.grid[0] % launch.cluster_size != 0) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel ", launch.name,
         " needs a grid of one or more whole clusters");
  }
  if (int64_t{launch.dynamic_shared_bytes} > function.most_dynamic_shared_bytes) {
    fail(CUDA_ERROR_INVALID_VALUE, "kernel ", launch.name, " may have ",
         function.most_dynamic_shared_bytes, " bytes of dynamic shared memory, not ",
         launch.dynamic_shared_bytes);
  }
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    const Symbol& parameter = kernel.parameters[i];
    std::memcpy(launch.parameters.data() + parameter.offset, parameters[i], parameter.bytes);
  }
  return launch;
}

void trace(const Launch& launch, const std::string& file) {
  std::ofstream(file, std::ios::app)
      << launch.name << " ctas=" << uint64_t{launch.grid[0]} * launch.grid[1] * launch.grid[2]
      << " threads=" << launch.thread_count() << " cluster=" << launch.cluster_size
      << " shared=" << launch.dynamic_shared_bytes << " parameters=" << launch.parameters.size()
      << '\n';
}

/// As on a GPU, the call that launches a failing kernel succeeds, and every later one fails.
void run_launch(Gpu& gpu, Launch& launch) {
  if (gpu.failure != CUDA_SUCCESS) {
    return;
  }
  if (!gpu.trace_file.empty()) {
    trace(launch, gpu.trace_file);
  }
  try {
    launch.run(gpu.memory);
  } catch (const Fault& fault) {
    print(fault);
    gpu.failure = fault.result;
  }
}

}  // namespace

extern "C" {

CUresult cuModuleLoadData(CUmodule* loaded, const void* image) {
  return submit([&](Gpu& gpu) { *loaded = load_module(gpu, static_cast<const char*>(image)); });
}

CUresult cuModuleUnload(CUmodule loaded) {
  return enter_driver([&](Gpu& /*gpu*/) { delete loaded; });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule loaded, const char* name) {
  return submit([&](Gpu& /*gpu*/) {
    const auto found = loaded->kernels.find(name);
    if (found == loaded->kernels.end()) {
      fail(CUDA_ERROR_NOT_FOUND, "the module has no kernel ", name);
    }
    *function = &found->second;
  });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  return submit([&](Gpu& /*gpu*/) {
    if (attribute != CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES) {
      fail(CUDA_ERROR_INVALID_VALUE, "the emulator does not know function attribute ", attribute);
    }
    *value = function->static_shared_bytes();
  });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  return submit([&](Gpu& gpu) {
    if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES &&
        value <= gpu.shared_bytes() - function->static_shared_bytes()) {
      function->most_dynamic_shared_bytes = value;
    } else if (attribute != CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
      fail(CUDA_ERROR_INVALID_VALUE, "kernel ", function->name, " cannot have ", value,
           " as attribute ", attribute);
    }
  });
}

CUresult cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters,
                          void** /*extra*/) {
  return submit([&](Gpu& gpu) {
    for (unsigned i = 0; i < config->numAttrs; ++i) {
      if (config->attrs[i].id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
        fail(CUDA_ERROR_INVALID_VALUE, "the emulator does not know launch attribute ",
             config->attrs[i].id);
      }
    }
    Launch launch = make_launch(*function, *config, parameters);
    run_launch(gpu, launch);
  });
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  *graph = new CUgraph_st;
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph) {
  return enter_driver([&](Gpu& /*gpu*/) { delete graph; });
}

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*dependencies*/,
                              size_t /*count*/, const CUDA_KERNEL_NODE_PARAMS* description) {
  return submit([&](Gpu& /*gpu*/) {
    graph->nodes.push_back(
        {make_launch(*description->func, *description, description->kernelParams)});
    *node = &graph->nodes.back();
  });
}

CUresult cuGraphAddDependencies_v2(CUgraph /*graph*/, const CUgraphNode* /*from*/,
                                   const CUgraphNode* /*to*/, const CUgraphEdgeData* /*edges*/,
                                   size_t /*count*/) {
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec* instance, CUgraph graph,
                                     unsigned long long /*flags*/) {
  return submit([&](Gpu& /*gpu*/) { *instance = new CUgraphExec_st{*graph}; });
}

CUresult cuGraphExecDestroy(CUgraphExec instance) {
  return enter_driver([&](Gpu& /*gpu*/) { delete instance; });
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream /*stream*/) {
  return submit([&](Gpu& gpu) {
    for (CUgraphNode_st& node : instance->graph.nodes) {
      run_launch(gpu, node.launch);
    }
  });
}

}  // extern "C"
}  // namespace tenon::emulator
