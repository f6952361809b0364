"""Prints PyTorch's schemas with their tags: `record_schemas.py > graph/pytorch_schemas.txt`.

primref learns from that table what the ops that it doesn't define write and alias, and what autocast does to each op.
"""

import re
from pathlib import Path

import torch
import torch.ao.quantization.fx._decomposed  # registers the quantized_decomposed ops
from primref._schemas import schema_line

NAMESPACES = ("aten", "prims", "quantized_decomposed")
# PyTorch says which ops have an autocast kernel, but not what each does. On the CPU all but these go to float32.
CPU_LOWERS = """
    _addmm_activation _convolution _native_multi_head_attention addbmm addmm baddbmm bmm conv1d conv2d conv3d conv_tbc
    conv_transpose1d conv_transpose2d conv_transpose3d linalg_vecdot linear matmul mkldnn_rnn_layer mm prelu
    scaled_dot_product_attention
"""
CPU_PROMOTES = "cat index_copy stack"
# For CUDA, a header lists the ops of each policy in a macro.
CUDA_MACROS = {"LOWER_PRECISION_FP": "lower", "FP32": "float32", "FP32_SET_OPT_DTYPE": "dtype", "PROMOTE": "promote"}


def cuda_policies() -> dict[str, str]:
    header = (Path(torch.__file__).parent / "include/ATen/autocast_mode.h").read_text()
    policies: dict[str, str] = {}
    for macro, policy in CUDA_MACROS.items():
        body = header.split(f"#define AT_FORALL_{macro}(_)")[1].split("\n\n")[0]
        policies |= {"aten::" + name.replace(", ", "."): policy for name in re.findall(r"_\(([^)]+)\)", body)}
    return policies


def autocast_tags(name: str, cuda: dict[str, str]) -> list[str]:
    tags = []
    if torch._C._dispatch_has_kernel_for_dispatch_key(name, "AutocastCPU"):
        packet = name.split("::")[1].split(".")[0]
        policy = "lower" if packet in CPU_LOWERS.split() else "promote" if packet in CPU_PROMOTES.split() else "float32"
        tags.append(f"cpu_autocast={policy}")
    if torch._C._dispatch_has_kernel_for_dispatch_key(name, "AutocastCUDA"):
        tags.append(f"cuda_autocast={cuda.get(name, 'other')}")
    return tags


def table() -> str:
    cuda, lines = cuda_policies(), []
    for name in torch._C._dispatch_get_all_op_names():
        namespace, _, rest = name.partition("::")
        packet, _, overload = rest.partition(".")
        if namespace in NAMESPACES:
            op = getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
            lines.append(schema_line(op, *autocast_tags(name, cuda)))
    return "".join(line + "\n" for line in sorted(lines))


if __name__ == "__main__":
    print(table(), end="")
