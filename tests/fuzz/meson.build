fuzz_sources = files('targets.cpp')
test_sources += fuzz_sources + files('replay_test.cpp')

if cpp.get_id() == 'clang'
  executable(
    'primref_fuzz',
    [fuzz_sources, 'libfuzzer.cpp'],
    dependencies: [api_dep, conform_dep],
    link_args: '-fsanitize=fuzzer',
    build_by_default: false,
  )
endif
