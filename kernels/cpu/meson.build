cpu_include = include_directories('include')
highway_dep = dependency('libhwy', include_type: 'system')
# SSSE3 gains little over the fallback, and vectors of unknown length cannot be kept in arrays.
highway_targets_dep = declare_dependency(
  compile_args: '-DHWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128|HWY_RVV)',
)
cpu_external_deps = [highway_dep, dependency('openmp')]
external_deps += cpu_external_deps
cpu_lib = static_library(
  'primref_cpu',
  files(
    'backend.cpp',
    'basic/arithmetic.cpp',
    'basic/copies.cpp',
    'basic/draws.cpp',
    'basic/functions.cpp',
    'basic/logic.cpp',
    'basic/maps.cpp',
    'basic/reductions.cpp',
    'basic/scans.cpp',
    'basic/where.cpp',
    'chains/block_runner.cpp',
    'chains/chained_rules.cpp',
    'chains/filled_rows.cpp',
    'chains/mask_bands.cpp',
    'chains/masked_columns.cpp',
    'chains/packed_matrices.cpp',
    'chains/prepared_chain.cpp',
    'chains/rows_in_place.cpp',
    'chains/scattered_rows.cpp',
    'indexing/batches.cpp',
    'indexing/element_runs.cpp',
    'indexing/embedding_bag.cpp',
    'indexing/gather.cpp',
    'indexing/gathered_sums.cpp',
    'indexing/indexing.cpp',
    'indexing/masks.cpp',
    'indexing/movers.cpp',
    'indexing/plan.cpp',
    'indexing/scatter.cpp',
    'indexing/sorted_sums.cpp',
    'layers/activations.cpp',
    'layers/convolution.cpp',
    'layers/epilogue.cpp',
    'layers/grid.cpp',
    'layers/grid_sampling.cpp',
    'layers/integer_products.cpp',
    'layers/interpolation.cpp',
    'layers/lstm.cpp',
    'layers/max_pool.cpp',
    'layers/normalizations.cpp',
    'layers/products.cpp',
    'layers/tiles.cpp',
    'layers/transposed_convolution.cpp',
    'numerical/elimination.cpp',
    'numerical/fourier.cpp',
    'numerical/linear_systems.cpp',
    'ordering/search.cpp',
    'ordering/sort.cpp',
    'ordering/suppression.cpp',
    'simd/bounded_curves.cpp',
    'simd/butterflies.cpp',
    'simd/combine_rows.cpp',
    'simd/copy_rows.cpp',
    'simd/curves.cpp',
    'simd/dots.cpp',
    'simd/folds.cpp',
    'simd/indices.cpp',
    'simd/panels.cpp',
    'simd/stores.cpp',
    'simd/sum_rows.cpp',
    'support/block_cache.cpp',
    'support/blocks.cpp',
    'support/parallel.cpp',
    'support/sharing.cpp',
    'support/walk.cpp',
  ),
  cpp_pch: 'pch/precompiled.h',
  # Highway's intrinsics need their constants folded, which GCC does not do at -O0.
  override_options: get_option('optimization') == '0' ? ['optimization=1'] : [],
  include_directories: cpu_include,
  dependencies: [runtime_dep, functors_dep, cpu_external_deps, highway_targets_dep],
  cpp_args: [
    # Nothing reads errno or the floating-point flags, and keeping them right stops loops from being vectorised.
    '-fno-math-errno',
    '-fno-trapping-math',
    # Highway's NEON target includes the AES instructions, which nothing here uses. Without them, GCC cannot inline a
    # vector's constructor into that of a std::array.
    host_machine.cpu_family() == 'aarch64' ? ['-march=armv8-a+crypto'] : [],
    # A block lies in the cache, so a loop's own instructions are a large part of its time. The sanitized build keeps
    # the containers' assertions.
    get_option('optimization') in ['2', '3'] ? ['-funroll-loops', '-DNDEBUG', '-U_GLIBCXX_ASSERTIONS'] : [],
  ],
)
cpu_dep = declare_dependency(link_with: cpu_lib, include_directories: cpu_include, dependencies: [runtime_dep, functors_dep])
layers += cpu_lib
