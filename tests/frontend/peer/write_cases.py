"""Write models with ONNX Runtime's answers, laid out as ONNX's own tests are."""

import argparse
from collections.abc import Iterable
from pathlib import Path

import contributed_nodes
import hard_cases
import onnx
import onnxruntime as ort
import selecting_nodes
from onnx import helper, numpy_helper
from random_networks import random_network
from random_nodes import KINDS, Array, Node


def write(folder: Path, model: onnx.ModelProto, inputs: Iterable[Array], outputs: Iterable[Array]) -> None:
    data = folder / "test_data_set_0"
    data.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    for kind, arrays in (("input", inputs), ("output", outputs)):
        for number, array in enumerate(arrays):
            onnx.save_tensor(numpy_helper.from_array(array), data / f"{kind}_{number}.pb")


def write_hard_cases(out: Path) -> None:
    for build in hard_cases.CASES:
        case = hard_cases.Graph(build.__name__)
        build(case)
        expected = hard_cases.run_onnxruntime(case)
        model = case.model(case.nodes, [hard_cases.value_info(name, value) for name, value in expected.items()])
        write(out / case.name, model, case.feeds.values(), expected.values())


def write_node(folder: Path, node: Node) -> None:
    names = ["" if operand is None else f"x{number}" for number, operand in enumerate(node.operands)]
    feeds = {name: operand for name, operand in zip(names, node.operands, strict=True) if operand is not None}
    initializers = [numpy_helper.from_array(feeds.pop(names[number]), names[number]) for number in node.constants]
    outputs = ["" if number in node.omitted else f"y{number}" for number in range(node.outputs)]
    graph = helper.make_graph(
        [helper.make_node(node.op, names, outputs, domain=node.domain, **node.attributes)],
        folder.name,
        [hard_cases.value_info(name, value) for name, value in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs if name],
        initializers,
    )
    opsets = [helper.make_opsetid(domain, version) for domain, version in ({node.domain: 1} | {"": node.opset}).items()]
    model = helper.make_model(graph, ir_version=10, opset_imports=opsets)
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    expected = node.expected or ort.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    write(folder, model, feeds.values(), expected)


def write_network(folder: Path) -> None:
    model, value = random_network()
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    outputs = ort.InferenceSession(model.SerializeToString(), options).run(None, {"input": value})
    write(folder, model, [value], outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=20, help="random nodes of each kind")
    parser.add_argument("--networks", type=int, required=True, help="random networks")
    options = parser.parse_args()
    ort.set_default_logger_severity(3)
    write_hard_cases(options.out)
    for kind in KINDS:
        for number in range(options.count):
            write_node(options.out / f"{kind.__name__}_{number}", kind())
    for number in range(options.networks):
        write_network(options.out / f"network_{number}")
    for kind in contributed_nodes.KINDS + selecting_nodes.KINDS:
        for number in range(options.count):
            write_node(options.out / f"{kind.__module__}_{kind.__name__}_{number}", kind())


if __name__ == "__main__":
    main()
