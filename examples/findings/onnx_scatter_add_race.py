"""On two threads, ONNX Runtime's `ScatterND` loses terms when it adds several to one element."""

import onnxruntime
import torch

model = torch.nn.Module().eval()
model.forward = lambda x, index, values: x.index_put([index], values, accumulate=True)
inputs = torch.zeros(4, 8), torch.arange(400_000) % 4, torch.ones(400_000, 8)
program = torch.onnx.export(model, inputs, verbose=False)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 2
session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
feeds = {each.name: x.numpy() for each, x in zip(session.get_inputs(), inputs, strict=True)}
# It is a race, which needs both threads to have a core at once.
least = next((total for _ in range(500) if (total := session.run(None, feeds)[0].min()) < 100_000), 100_000)
print("eager:", model(*inputs).min(), "ONNX Runtime:", least)
assert least < 100_000, "it no longer reproduces"
