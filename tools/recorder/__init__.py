"""Makes calls at random, asks eager CPU PyTorch for the answers, and writes them as case files."""
