# Names everything that is missing at once, by its Debian package, before any one of them stops the build.
missing = []
if not dependency('llvm', method: 'config-tool', required: false).found()
  missing += ['llvm-dev', 'zlib1g-dev']
endif
if not cpp.has_header('protozero/pbf_builder.hpp')
  missing += 'libprotozero-dev'
endif
needed = {'fmt': 'libfmt-dev', 'nlohmann_json': 'nlohmann-json3-dev', 'libzip': 'libzip-dev'}
if not get_option('pass_only')
  needed += {'libhwy': 'libhwy-dev', 'CLI11': 'libcli11-dev'}
  if not cpp.has_header('dlpack/dlpack.h')
    missing += 'libdlpack-dev'
  endif
  if get_option('python').enabled() and not import('python').find_installation().dependency(required: false).found()
    missing += 'python3-dev'
  endif
endif
foreach name, package : needed
  if not dependency(name, required: false).found()
    missing += package
  endif
endforeach
if not find_program('pkg-config', required: false).found() and missing != []
  missing += 'pkg-config'
endif
if missing != []
  error('primref needs system packages that are not installed. On Debian or Ubuntu, run: apt install ' + ' '.join(missing))
endif
