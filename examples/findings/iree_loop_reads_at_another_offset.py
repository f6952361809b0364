"""In the first turn of a loop, IREE reads a carried tensor of a dynamic size from the wrong place.

The first value shares an allocation with a neighbour, at an offset that is known only at run time. Later ones lie at a
constant offset, and the compiler uses that for every turn. So the loop reads the neighbour, or memory past the end.
"""

import iree.compiler
import iree.runtime
import numpy as np

MODULE = """
func.func @main(%x: tensor<?xi64>, %row: tensor<?xi64>, %shape: tensor<2xi64>, %size: tensor<1xi64>) -> tensor<?xi64> {
  %one = stablehlo.constant dense<1> : tensor<i64>
  %length = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi64>) -> tensor<i32>
  %end = stablehlo.convert %length : (tensor<i32>) -> tensor<i64>
  %rows = stablehlo.dynamic_broadcast_in_dim %row, %shape, dims = [1]
    : (tensor<?xi64>, tensor<2xi64>) -> tensor<2x?xi64>
  %neighbour = tensor.reshape %rows(%size) : (tensor<2x?xi64>, tensor<1xi64>) -> tensor<?xi64>
  %first = stablehlo.negate %x : tensor<?xi64>
  %last:2 = stablehlo.while(%y = %first, %reach = %one) : tensor<?xi64>, tensor<i64> cond {
    %goes_on = stablehlo.compare LT, %reach, %end : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %goes_on : tensor<i1>
  } do {
    %doubled = stablehlo.add %y, %y : tensor<?xi64>
    %farther = stablehlo.add %reach, %reach : tensor<i64>
    stablehlo.return %doubled, %farther : tensor<?xi64>, tensor<i64>
  }
  %both = stablehlo.concatenate %last#0, %neighbour, dim = 0 : (tensor<?xi64>, tensor<?xi64>) -> tensor<?xi64>
  return %both : tensor<?xi64>
}"""

flags = ["--iree-llvmcpu-target-cpu=host"]
binary = iree.compiler.compile_str(MODULE, input_type="stablehlo", target_backends=["llvm-cpu"], extra_args=flags)
main = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync").main
x = np.array([5, 7])
actual = main(x, np.arange(100, 120), np.array([2, 20]), np.array([40])).to_host()[:2]
print(actual, "where -2 * x is", -2 * x)
assert not np.array_equal(actual, -2 * x)
