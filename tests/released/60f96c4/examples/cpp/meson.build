project('primref_examples', 'cpp', default_options: ['cpp_std=c++20', 'buildtype=custom', 'optimization=2', 'debug=false'])

# An installed primref, or else a checkout at subprojects/primref.
primref = dependency('primref', fallback: 'primref')

foreach example : ['lower', 'custom_rule']
  executable(example, example + '.cpp', dependencies: primref)
endforeach

executable('compiler', 'compiler.cpp', dependencies: dependency('primref-pass'), cpp_args: ['-fno-exceptions', '-fno-rtti'])
