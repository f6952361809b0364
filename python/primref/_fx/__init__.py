"""The bridge between PyTorch's FX graphs and primref's.

Both ways it speaks the export schema's vocabulary, so that one reader and one writer serve archives and live programs.
"""
