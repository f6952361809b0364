"""IREE lets two scatters into one tensor of a dynamic size write to the same memory."""

import iree.compiler
import iree.runtime
import numpy as np

SCATTER = """"stablehlo.scatter"(%zeros, %at, {}) ({{
  ^bb0(%old: tensor<f32>, %new: tensor<f32>):
    %sum = stablehlo.add %old, %new : tensor<f32>
    stablehlo.return %sum : tensor<f32>
  }}) {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0],
    scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}
  : (tensor<?x2xf32>, tensor<?x1xi32>, tensor<?x2xf32>) -> tensor<?x2xf32>"""
MODULE = f"""
func.func @main(%shape: tensor<2xi64>, %at: tensor<?x1xi32>, %x: tensor<?x2xf32>) -> tensor<?x2xf32> {{
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %zeros = stablehlo.dynamic_broadcast_in_dim %zero, %shape, dims = [] : (tensor<f32>, tensor<2xi64>) -> tensor<?x2xf32>
  %squares = stablehlo.multiply %x, %x : tensor<?x2xf32>
  %first = {SCATTER.format("%x")}
  %second = {SCATTER.format("%squares")}
  %difference = stablehlo.subtract %second, %first : tensor<?x2xf32>
  return %difference : tensor<?x2xf32>
}}"""

flags = ["--iree-llvmcpu-target-cpu=host"]
binary = iree.compiler.compile_str(MODULE, input_type="stablehlo", target_backends=["llvm-cpu"], extra_args=flags)
main = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync").main
x = np.array([[2, 3]], "float32")
actual = main(np.array([1, 2]), np.zeros((1, 1), "int32"), x).to_host()
print(actual, "where x * x - x is", x * x - x)
assert not np.array_equal(actual, x * x - x)
