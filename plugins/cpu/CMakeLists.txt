# Tests link the parts that know nothing of tensors.
add_library(tenon_cpu_threads OBJECT processors.cpp thread_pool.cpp)
target_include_directories(tenon_cpu_threads PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(tenon_cpu_threads PUBLIC Threads::Threads)

file(GLOB operations CONFIGURE_DEPENDS ops/*.cpp)
tenon_add_plugin(cpu plugin.cpp tiers.cpp ${operations})
target_link_libraries(tenon_cpu PRIVATE tenon_cpu_threads)
# Scratch memory and registers hold whichever type the step at hand needs.
target_compile_options(tenon_cpu PRIVATE -fno-strict-aliasing)

# Compiles files of kernels/ for one instruction set. It takes Highway's headers alone, and
# tiers.cpp chooses among the results, so the plugin needs no libhwy.
function(tenon_cpu_tier tier sources)
  add_library(tenon_cpu_${tier} OBJECT ${sources})
  target_compile_definitions(tenon_cpu_${tier} PRIVATE TENON_TIER=${tier} ${ARGN}
    HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES HWY_IS_DEBUG_BUILD=0)
  target_compile_options(tenon_cpu_${tier} PRIVATE -O2 -fno-strict-aliasing)
  set_target_properties(tenon_cpu_${tier} PROPERTIES UNITY_BUILD OFF)  # the inliner has a budget a file
  target_include_directories(tenon_cpu_${tier} PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
  target_include_directories(tenon_cpu_${tier} SYSTEM PRIVATE
    $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(tenon_cpu_${tier} PRIVATE Tenon::abi)
  target_link_libraries(tenon_cpu PRIVATE tenon_cpu_${tier})
endfunction()

set(products kernels/byte_products.cpp kernels/float_products.cpp kernels/short_products.cpp)
set(kernels ${products} kernels/elements.cpp kernels/rows.cpp kernels/windows.cpp)

# The kernels keep vectors in arrays, which SVE's vectors do not allow.
tenon_cpu_tier(baseline "${kernels}"
  "HWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|amd64|AMD64)$")
  tenon_cpu_tier(avx2 "${kernels}" HWY_BASELINE_TARGETS=HWY_AVX2)
  tenon_cpu_tier(avx_vnni "${products}" HWY_BASELINE_TARGETS=HWY_AVX2 TENON_TIER_VNNI
    TENON_TIER_FEATURES="avxvnni")
  tenon_cpu_tier(avx512 "${kernels}" HWY_BASELINE_TARGETS=HWY_AVX3)
  tenon_cpu_tier(avx512_vnni "${products}" HWY_BASELINE_TARGETS=HWY_AVX3 TENON_TIER_VNNI
    TENON_TIER_FEATURES="avx512vnni")
  tenon_cpu_tier(amx kernels/matrix_products.cpp HWY_BASELINE_TARGETS=HWY_AVX3
    TENON_TIER_FEATURES="amx-tile,amx-bf16,prfchw")
endif()
