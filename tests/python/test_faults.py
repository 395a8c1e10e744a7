"""What the command does when the machine around it misbehaves."""

import contextlib
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from commands import NETTUNE, command
from networks import perceptron, perceptron_of, records

X = np.random.default_rng(2).standard_normal((16, 24), np.float32)
ENDLESS = ("--early-stop", "0", "--task-early-stop", "0")


@pytest.fixture(autouse=True)
def model_and_inputs(in_scratch_folder):
    onnx.save(perceptron(), "model.onnx")
    np.savez("in.npz", x=X)


def shell(script, isolated=False):
    launcher = ["unshare", "--map-root-user", "--mount"] if isolated else []
    if isolated and subprocess.run([*launcher, "true"], check=False).returncode != 0:
        pytest.skip("this system gives no mount namespace")
    return subprocess.run(
        [*launcher, "bash", "-c", script],
        env=os.environ | {"nettune": NETTUNE},
        capture_output=True,
        text=True,
        check=False,
    )


def trials(log="nettune.jsonl"):
    return [record for record in records(log) if record["kind"] == "trial"] if Path(log).exists() else []


def logged_count():
    return Path("nettune.jsonl").read_bytes().count(b'"outcome"') if Path("nettune.jsonl").exists() else 0


def helpers_of(pid):
    found = {}
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            found |= {int(child): Path(f"/proc/{child}/comm").read_text().strip() for child in path.read_text().split()}
    return found


def is_running(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


def wait_until(holds):
    deadline = time.monotonic() + 60
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.001)


@pytest.mark.parametrize("seed", range(int(os.environ.get("NETTUNE_TEST_SEEDS", "9"))))
def test_killing_any_process_loses_no_trial_and_leaves_nothing(seed):
    chance, victim = random.Random(seed), ("nettune", "nettune-builder", "nettune-worker")[seed % 3]
    arguments = [NETTUNE, "tune", "model.onnx", "--trials", "40", "--seed", str(seed), *ENDLESS, "-o", "model.ntm"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as tuner:
        moment = chance.randrange(1, 25)
        wait_until(lambda: logged_count() >= moment)
        time.sleep(chance.uniform(0, 0.02))
        tuner.send_signal(signal.SIGSTOP)  # So that no id below can be reaped and reused before it is killed.
        helpers, finished = helpers_of(tuner.pid), logged_count()
        targets = [tuner.pid] if victim == "nettune" else [pid for pid, name in helpers.items() if name == victim]
        os.kill(chance.choice(targets), signal.SIGKILL)
        tuner.send_signal(signal.SIGCONT)
        _, errors = tuner.communicate()
    wait_until(lambda: not any(map(is_running, helpers)))

    kept = trials()
    assert tuner.returncode == (-signal.SIGKILL if victim == "nettune" else 0), errors
    assert len(kept) >= finished if victim == "nettune" else len(kept) == 40
    assert {trial["outcome"] for trial in kept} == {"ok"}
    assert set(os.listdir()) <= {"model.onnx", "in.npz", "nettune.jsonl", "model.ntm"}
    resumed = command("tune", "model.onnx", "--trials", "3", *ENDLESS)
    assert "skipped" not in resumed.stderr
    assert trials()[: len(kept)] == kept
    assert len({(trial["key"], trial["fingerprint"]) for trial in trials()}) == len(kept) + 3, resumed.stdout


@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("cat /dev/zero >disk/filler 2>/dev/null", "No space left"), ("mount -o remount,ro disk", "Read-only")],
)
def test_a_disk_that_takes_no_more_is_named_and_nothing_is_damaged(trouble, cause):
    command("tune", "model.onnx", "--trials", "4", "-o", "old.ntm", "--log", "old.jsonl")
    done = shell(
        f"""mkdir disk && mount -t tmpfs -o size=256k none disk && cp old.ntm old.jsonl disk && {{ {trouble}; }}
        $nettune compile model.onnx -o disk/old.ntm; echo $?
        $nettune run old.ntm --inputs in.npz --outputs disk/out.npz; echo $?
        $nettune log merge old.jsonl -o disk/old.jsonl; echo $?
        $nettune tune model.onnx --trials 100 {" ".join(ENDLESS)} --log disk/old.jsonl; echo $?
        rm -f disk/filler 2>/dev/null; cp -r disk after""",
        isolated=True,
    )
    assert done.stdout.split() == ["1"] * 4
    assert [cause in line for line in done.stderr.splitlines() if line.startswith("error:")] == [True] * 4
    assert sorted(os.listdir("after")) == ["old.jsonl", "old.ntm"]
    assert Path("after/old.ntm").read_bytes() == Path("old.ntm").read_bytes()
    assert Path("after/old.jsonl").read_bytes().startswith(Path("old.jsonl").read_bytes())
    command("tune", "model.onnx", "--trials", "1", "--log", "after/old.jsonl")


def test_a_closed_pipe_ends_quietly_with_the_work_kept():
    reader, writer = os.pipe()
    os.close(reader)
    for words in (["tasks", "model.onnx"], ["tune", "model.onnx", "--trials", "4", "-o", "model.ntm"]):
        done = subprocess.run([NETTUNE, *words], stdout=writer, stderr=subprocess.PIPE, text=True, check=False)
        assert done.returncode == -signal.SIGPIPE
        assert "error" not in done.stderr
    os.close(writer)
    assert len(trials()) == 4
    command("inspect", "model.ntm")


def test_no_output_replaces_a_part_of_a_saved_model():
    shutil.copytree(Path(__file__).parent.parent / "tensorflow/models/vision/saved_model", "saved")
    for model in ("saved", "saved/saved_model.pb"):
        for output in ("saved/saved_model.pb", "saved/variables/variables.index"):
            assert "would replace" in command("compile", model, "--dim", "batch=1", "-o", output, status=2).stderr


def test_no_output_replaces_an_input_or_a_log():
    command("tune", "model.onnx", "--trials", "2", "-o", "model.ntm")
    command("tune", "model.onnx", "--trials", "2", "--log", "other.jsonl")
    os.link("model.onnx", "same.onnx")
    os.symlink("nettune.jsonl", "link")
    onnx.save(perceptron(), "split.onnx", save_as_external_data=True, location="weights.bin")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    for line in (
        "compile model.onnx -o ./model.onnx",
        "compile model.onnx -o same.onnx",
        "compile model.onnx -o link",
        "compile split.onnx -o weights.bin",
        "report split.onnx -o weights.bin",
        "tune model.onnx --log model.onnx",
        "tune model.onnx -o nettune.jsonl",
        "run model.ntm --inputs in.npz --outputs in.npz",
        "run model.ntm --inputs in.npz --outputs model.ntm",
        "log best nettune.jsonl -o model.onnx",
        "compile model.onnx -o other.jsonl",
        "report model.onnx -o other.jsonl",
        "run model.ntm --inputs in.npz --outputs other.jsonl",
        "log merge nettune.jsonl -o other.jsonl",
    ):
        command(*line.split(), status=2)
    assert {name: Path(name).read_bytes() for name in os.listdir()} == before


def test_odd_paths_and_a_decimal_comma_change_nothing(tmp_path):
    subprocess.run(["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"], check=True)
    folder = Path("模型 für 'x' $(y)")
    folder.mkdir()
    os.rename("model.onnx", folder / "сеть 1.onnx")
    # A host program may put the locale in force, which the command itself never does.
    script = f"""if True:
        import locale, nettune
        locale.setlocale(locale.LC_ALL, "")
        assert locale.localeconv()["decimal_point"] == ","
        network, log = nettune.import_model({str(folder / "сеть 1.onnx")!r}), {str(folder / "λ log")!r}
        nettune.tune(network, log, trials=6, timeout="10.5s", progress=False)
        nettune.compile(network, logs=[log], strict=True).save({str(folder / "a b.ntm")!r})
        print(network.tasks(logs=[log]))"""
    german = os.environ | {"LOCPATH": str(tmp_path), "LC_ALL": "de_DE.UTF-8"}
    table = subprocess.run([sys.executable, "-c", script], env=german, capture_output=True, text=True, check=False)
    assert table.returncode == 0, table.stderr
    assert table.stdout.strip() == command("tasks", folder / "сеть 1.onnx", "--log", folder / "λ log").stdout.strip()
    command("run", folder / "a b.ntm", "--inputs", "in.npz", "--outputs", folder / "出力.npz")
    np.testing.assert_allclose(np.load(folder / "出力.npz")["y"], perceptron_of(X), atol=1e-3)


def test_arrays_are_read_as_numpy_saves_them():
    command("compile", "model.onnx", "-o", "model.ntm")
    np.savez_compressed("compressed.npz", x=X)
    np.save("single.npy", X)
    np.savez("fortran.npz", x=np.asfortranarray(X))
    np.savez("big.npz", x=X.astype(">f4"))
    np.savez("double.npz", x=X.astype("f8"))
    for name in ("compressed.npz", "single.npy", "fortran.npz", "big.npz", "double.npz"):
        done = command("run", "model.ntm", "--inputs", name, "--outputs", "out.npz", "--json")
        assert json.loads(done.stdout)["outputs"][0]["shape"] == [16, 8]
        assert ("converted" in done.stderr) == (name == "double.npz")
        np.testing.assert_allclose(np.load("out.npz")["y"], perceptron_of(X), atol=1e-3)
    np.savez("huge.npz", x=X.astype("f8") * 1e300)
    np.savez("pickled.npz", x=np.array([{}], object))
    for name, cause in (("huge.npz", '"x"'), ("pickled.npz", "pickle")):
        assert cause in command("run", "model.ntm", "--inputs", name, "--outputs", "out.npz", status=2).stderr
