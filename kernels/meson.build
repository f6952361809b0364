subdir('functors')
subdir('cpu')
subdir('cuda')
