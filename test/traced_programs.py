"""traced_programs.py HOW COUNT: traces random programs under enable(), and compares them with torchvision."""

import sys
import warnings

import torch
from programs import largest_difference, program_for, run_of

import torch_tvcuda

# What torchvision itself can export.
FIXED = ["Resize", "CenterCrop", "Pad", "ConvertImageDtype", "ToDtype", "Grayscale", "RGB", "ToPureTensor"]


class Model(torch.nn.Module):
    def __init__(self, pipeline):
        super().__init__()
        self.pipeline = pipeline

    def forward(self, *inputs):
        return self.pipeline(*inputs)


def compiled(program):
    torch.compiler.reset()
    function = program.step_by_step() if program.seed % 2 else program.whole()
    return torch.compile(function, backend="aot_eager")


def exported(program):
    return lambda *inputs: torch.export.export(Model(program.whole()), inputs).module()(*inputs)


def onnx_graph(program):
    """Or the type of the error, for what ONNX lacks."""
    try:
        model = torch.onnx.export(Model(program.whole()).eval(), program.inputs(), dynamo=True, verbose=False).model
    except torch.onnx.OnnxExporterError as error:
        return type(error)
    return [node.op_type for node in model.graph]


def check(how, program):
    """Returns whether torchvision could run it."""
    if how == "onnx":
        with torch_tvcuda.enable():
            ours = onnx_graph(program)
        assert ours == onnx_graph(program)
        return isinstance(ours, list)
    trace = compiled if how == "compile" else exported
    ours, wanted = run_of(trace(program), program, torch_tvcuda.enable), run_of(program.whole(), program)
    if "error" in wanted.seen or ("error" in ours.seen and "error" in run_of(trace(program), program).seen):
        return False
    assert "error" not in ours.seen, ours.seen
    assert all(ours.seen[what] == wanted.seen[what] for what in ("tree", "types", "shapes"))
    # A tracer has draws of its own, with or without us.
    if ours.seen["generator"] == wanted.seen["generator"]:
        for actual, expected in zip(ours.tensors, wanted.tensors):
            allowed = program.tolerance(expected.dtype)
            assert allowed is None or largest_difference(actual, expected) <= allowed
    return True


def main(how, count):
    warnings.simplefilter("ignore")
    ran = 0
    for seed in range(count):
        program = program_for(seed, None if how == "compile" and seed % 3 == 2 else FIXED, 3)
        if how != "compile":
            program = program._replace(container="tensor")
        try:
            ran += check(how, program)
        except AssertionError as error:
            raise AssertionError(str(program)) from error
    assert ran > count / 3


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
