"""Writes a first corpus for each reader: write_seeds.py NETTUNE FOLDER."""

import io
import json
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

nettune, out = (Path(word).resolve() for word in sys.argv[1:])
LARGEST = 30_000


def keep(reader, data):
    folder = out / reader
    folder.mkdir(parents=True, exist_ok=True)
    if len(data) <= LARGEST:
        (folder / f"seed-{len(list(folder.iterdir()))}").write_bytes(data)


node_tests = Path(onnx.__path__[0], "backend/test/data/node")
for path in node_tests.glob("*/model.onnx"):
    model = onnx.load(path)
    keep("onnx", model.SerializeToString())
    # With its later inputs as weights, which is how operators take shapes and axes.
    for number, port in list(enumerate(model.graph.input))[1:]:
        if port.type.HasField("tensor_type") and (path.parent / f"test_data_set_0/input_{number}.pb").exists():
            model.graph.initializer.append(onnx.load_tensor(path.parent / f"test_data_set_0/input_{number}.pb"))
            model.graph.initializer[-1].name = port.name
    keep("onnx", model.SerializeToString())

for pattern, reader in (("*.pb*", "tensorflow"), ("*.index", "bundle")):
    for path in Path(__file__).parent.parent.glob(f"tensorflow/models/**/{pattern}"):
        keep(reader, path.read_bytes())
keep("bundle", b"v=\x08\x01\x12\x04\x12\x02\x08\x02\x28\x08\x35\0\0\0\0")

for array in (np.ones((2, 3), ">f4", order="F"), np.arange(3), np.bool(True), np.ones(0, "f2")):
    for save in (np.save, np.savez, np.savez_compressed):
        file = io.BytesIO()
        save(file, array)
        keep("arrays", file.getvalue())

for name in ("test_matmul_2d", "test_softmax_axis_1", "test_gather_0", "test_maxpool_2d_pads"):
    with tempfile.TemporaryDirectory() as folder:
        command = [nettune, "tune", node_tests / name / "model.onnx", "--trials", "8", "-o", "model.ntm"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        keep("log", Path(folder, "nettune.jsonl").read_bytes())
        model = Path(folder, "model.ntm").read_bytes()
    keep("model", model)
    keep("model", model[-struct.unpack_from("<Q", model, 32)[0] :])

greeting = subprocess.run([nettune.parent / "nettune-worker"], input=b"", capture_output=True, check=False).stdout
keep("frame", greeting)
keep("frame", b"NTFX" + struct.pack("<QQ", 0, 4) + b"lost")
for message in (
    {"status": 0, "error": "", "ms": 1.5, "incumbent_ms": 1, "ratio": 1.5, "pairs": 3},
    {"action": 0, "model": 0, "name": "m", "threads": 1},
    {"status": 0, "error": "", "model": 0, "threads": 1, "ms": 1, "step_ms": [1]},
):
    text = json.dumps(message).encode()
    keep("frame", text)
    keep("frame", b"NTF1" + struct.pack("<4Q", 0, 2, len(text), 1) + text + b"x")
