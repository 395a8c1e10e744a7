import os
import shlex
import signal
import threading
from pathlib import Path

import nettune
import numpy as np
import pytest
from networks import perceptron, perceptron_of

ENDLESS = {"time": "5m", "early_stop": 0, "task_early_stop": 0, "progress": False, "threads": 1}


@pytest.fixture(scope="module")
def network():
    return nettune.import_model(perceptron())


def logged_trials(network):
    return sum(task.trials for task in network.tasks())


def test_a_tuned_network_compiles_without_fallbacks_and_is_right(network, capsys):
    rounds = []
    report = nettune.tune(network, log="tuned.jsonl", trials=12, threads=1, callback=rounds.append)
    assert (report.trials, report.failed, report.stop) == (12, 0, "trials")
    assert report.measured_ms > 0 and report.estimated_ms > 0
    assert rounds[0].stop is None and rounds[0].trials < rounds[-1].trials == 12
    assert "12 trials" in repr(report) and "trial" in capsys.readouterr().err
    assert sum(task.trials for task in network.tasks("tuned.jsonl")) == 12

    x = np.random.default_rng(3).standard_normal((16, 24), np.float32)
    model = nettune.compile(network, logs=["tuned.jsonl"], strict=True).load()
    np.testing.assert_allclose(model.run({"x": x})["y"], perceptron_of(x), atol=1e-4)


@pytest.mark.parametrize("favoured", [0, 1])
def test_the_objective_decides_where_trials_go(network, favoured):
    report = nettune.tune(network, trials=40, objective=lambda latencies: latencies[favoured], **ENDLESS)
    assert report.tasks[favoured].trials > 2 * report.tasks[1 - favoured].trials


def test_workers_are_shell_commands(network, capsys):
    worker = shlex.quote(str(Path(nettune.__file__).with_name("nettune-worker")))
    report = nettune.tune(network, trials=3, tasks=[1], workers=[f"touch started; exec {worker}"], **ENDLESS)
    assert [task.trials for task in report.tasks] == [0, 3] and Path("started").exists()
    assert capsys.readouterr().err == ""


def test_ctrl_c_from_a_thread_that_needs_the_gil_ends_the_run_and_keeps_its_trials(network):
    under_way = threading.Event()
    interrupter = threading.Thread(target=lambda: under_way.wait() and os.kill(os.getpid(), signal.SIGINT), daemon=True)
    interrupter.start()
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            nettune.tune(network, callback=lambda report: report.trials >= 4 and under_way.set(), **ENDLESS)
        with pytest.raises(KeyboardInterrupt):  # The handler is Python's again.
            signal.raise_signal(signal.SIGINT)
    finally:
        signal.signal(signal.SIGINT, previous)
    kept = logged_trials(network)
    assert 4 <= kept < 40
    nettune.tune(network, trials=2, **ENDLESS)
    assert logged_trials(network) == kept + 2


def test_an_exception_in_a_callback_ends_the_run_and_is_raised(network):
    def stop(report):
        if report.trials >= 4:
            raise LookupError("enough")

    with pytest.raises(LookupError, match="enough"):
        nettune.tune(network, callback=stop, **ENDLESS)
    assert 4 <= logged_trials(network) < 40
    with pytest.raises(nettune.InputError, match="must be finite"):
        nettune.tune(network, objective=lambda latencies: float("nan"), **ENDLESS)


def test_a_damaged_log_is_a_warning(network):
    nettune.tune(network, trials=2, **ENDLESS)
    with open("nettune.jsonl", "a") as log:
        log.write('{"torn\n')
    with pytest.warns(nettune.TuningWarning, match="nettune.jsonl") as caught:
        nettune.tune(network, trials=1, **ENDLESS)
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"time": "soon"}, "not a duration"),
        ({"trials": -1}, "cannot be negative"),
        ({"search": "luck"}, "evolutionary"),
        ({"tasks": [2]}, "no task 2"),
        ({"tasks": []}, "nothing to tune"),
        ({"seed": -1}, "seed=-1"),
    ],
)
def test_bad_options_are_refused_before_a_log_is_made(network, options, words):
    with pytest.raises(nettune.InputError, match=words):
        nettune.tune(network, **options)
    assert not Path("nettune.jsonl").exists()
