find_package(Threads REQUIRED)

add_library(tilefold_objects OBJECT
  api/arguments.cpp
  api/c_abi.cpp
  api/explain.cpp
  api/inspect.cpp
  api/lrn.cpp
  api/pool.cpp
  api/reorder.cpp
  api/status.cpp
  api/verbose.cpp
  base/code_memory.cpp
  base/cpu.cpp
  base/cpu_quota.cpp
  base/fork_safe_locks.cpp
  base/interruption.cpp
  base/matrix_permission.cpp
  base/memory.cpp
  base/quantization.cpp
  base/scratch.cpp
  base/tensor.cpp
  base/thread_pool.cpp
  base/type.cpp
  jit/builder.cpp
  jit/interpreter.cpp
  jit/kernel.cpp
  jit/registers.cpp
  kernels/compensated_sum.cpp
  kernels/copy.cpp
  kernels/copy_kernel.cpp
  kernels/dot.cpp
  kernels/epilogue.cpp
  kernels/finish.cpp
  kernels/finite.cpp
  kernels/gemm.cpp
  kernels/interleave.cpp
  kernels/lane_sums.cpp
  kernels/lrn_formula.cpp
  kernels/lrn_rows.cpp
  kernels/lrn_stream.cpp
  kernels/math.cpp
  kernels/matrix_backlog.cpp
  kernels/matrix_gemm.cpp
  kernels/multiplier.cpp
  kernels/pool.cpp
  kernels/reduce.cpp
  kernels/row_peak.cpp
  kernels/row_sum.cpp
  kernels/tap_row.cpp
  kernels/transpose.cpp
  kernels/window.cpp
  kernels/winograd_matrices.cpp
  kernels/winograd_transforms.cpp
  ops/plan_cache.cpp
  ops/lrn/layer.cpp
  ops/lrn/problem.cpp
  ops/lrn/streams.cpp
  ops/lrn/sweep.cpp
  ops/lrn/tiles.cpp
  ops/lrn/tiling.cpp
  ops/lrn/window_sum.cpp
  ops/reorder/part.cpp
  ops/reorder/reorder.cpp
  ops/conv/cost_terms.cpp
  ops/conv/driver.cpp
  ops/conv/geometry.cpp
  ops/conv/handmade.cpp
  ops/conv/layer.cpp
  ops/conv/menu.cpp
  ops/conv/output_stage.cpp
  ops/conv/own_weights.cpp
  ops/conv/pack.cpp
  ops/conv/panels.cpp
  ops/conv/planner.cpp
  ops/conv/post_op_chain.cpp
  ops/conv/problem.cpp
  ops/conv/quantizer.cpp
  ops/conv/settings.cpp
  ops/conv/tiny_data.cpp
  ops/conv/training.cpp
  ops/conv/direct/blocks.cpp
  ops/conv/direct/cost.cpp
  ops/conv/direct/driver.cpp
  ops/conv/direct/given_panels.cpp
  ops/conv/direct/input_stage.cpp
  ops/conv/direct/row_kernels.cpp
  ops/conv/direct/single_pixel.cpp
  ops/conv/direct/tap_table.cpp
  ops/conv/direct/upcoming.cpp
  ops/conv/gradient/cost.cpp
  ops/conv/gradient/direct.cpp
  ops/conv/gradient/direct_sums.cpp
  ops/conv/gradient/error_bound.cpp
  ops/conv/gradient/output_gradient.cpp
  ops/conv/gradient/paired_sums.cpp
  ops/conv/gradient/planner.cpp
  ops/conv/gradient/problem.cpp
  ops/conv/gradient/totals.cpp
  ops/conv/gradient/winograd.cpp
  ops/conv/winograd/blank_windows.cpp
  ops/conv/winograd/cost.cpp
  ops/conv/winograd/direct_tiles.cpp
  ops/conv/winograd/driver.cpp
  ops/conv/winograd/error_bound.cpp
  ops/conv/winograd/input.cpp
  ops/conv/winograd/multiply.cpp
  ops/conv/winograd/output.cpp
  ops/conv/winograd/terms.cpp
  ops/conv/winograd/tile.cpp
  ops/conv/winograd/weights.cpp
  ops/pool/blocking.cpp
  ops/pool/driver.cpp
  ops/pool/layer.cpp
  ops/pool/problem.cpp
  ops/pool/source.cpp
  ops/pool/sweep.cpp
  ops/pool/walk.cpp)
target_include_directories(tilefold_objects PRIVATE . ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(tilefold_objects PRIVATE TILEFOLD_VERSION="${PROJECT_VERSION}")
# The interpreter must round each operation as the native back ends do.
target_compile_options(tilefold_objects PRIVATE -ffp-contract=off)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  tilefold_require(xbyak)
  target_sources(tilefold_objects PRIVATE
    jit/x86/emitter.cpp jit/x86/memory.cpp jit/x86/products.cpp jit/x86/vectors.cpp)
  target_link_libraries(tilefold_objects PRIVATE xbyak::xbyak)
  # Renamed, so that the static library can be linked beside another version of Xbyak.
  target_compile_definitions(tilefold_objects PRIVATE Xbyak=tilefold_xbyak)
endif()

add_library(tilefold_shared SHARED $<TARGET_OBJECTS:tilefold_objects>)
add_library(tilefold_static STATIC $<TARGET_OBJECTS:tilefold_objects>)
add_library(tilefold::tilefold ALIAS tilefold_shared)
add_library(tilefold::static ALIAS tilefold_static)
foreach(library tilefold_shared tilefold_static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME tilefold)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
  target_compile_features(${library} INTERFACE cxx_std_20)
  target_link_libraries(${library} PRIVATE Threads::Threads)
endforeach()
set_target_properties(tilefold_static PROPERTIES EXPORT_NAME static)
set_target_properties(tilefold_shared PROPERTIES
  EXPORT_NAME tilefold VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
target_link_options(tilefold_shared PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map)
