"""Write quantised nodes or networks with their answers, laid out as ONNX's own tests are."""

import argparse
from pathlib import Path

import onnxruntime as ort
from quantised_networks import quantised_network
from quantised_nodes import KINDS
from write_cases import write, write_node


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--count", type=int, default=0, help="random nodes of each kind")
    parser.add_argument("--networks", type=int, default=0, help="random networks")
    options = parser.parse_args()
    ort.set_default_logger_severity(3)
    for kind in KINDS:
        for number in range(options.count):
            write_node(options.out / f"{kind.__name__}_{number}", kind())
    for number in range(options.networks):
        model, value, outputs = quantised_network()
        write(options.out / f"network_{number}", model, [value], outputs)


if __name__ == "__main__":
    main()
