"""Loading and running model files."""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._errors import InputError
from ._options import PathLike


@dataclass(frozen=True)
class Port:
    """An input, an output or a state.

    Attributes:
        shape: An axis that varies has the largest extent that it can take.
        axes: Empty if the shape is fixed. Otherwise what each axis varies with: "batch", "past + sequence", or "" for
            nothing.
    """

    name: str
    shape: tuple[int, ...]
    dtype: str
    axes: tuple[str, ...] = ()


def _describe_port(port: Port) -> str:
    names = port.axes or ("",) * len(port.shape)
    extents = ", ".join(name or str(extent) for name, extent in zip(names, port.shape, strict=True))
    return f"{port.name}: {port.dtype}[{extents}]"


def describe_ports(inputs: Sequence[Port], outputs: Sequence[Port]) -> str:
    sides = (", ".join(map(_describe_port, side)) for side in (inputs, outputs))
    return "({}) -> ({})".format(*sides)


def _numpy_type(name: str) -> np.dtype[Any]:
    if name != "bfloat16":
        return np.dtype(name)
    import ml_dtypes

    bfloat16: np.dtype[Any] = np.dtype(ml_dtypes.bfloat16)
    return bfloat16


def _is_bfloat16(array: NDArray[Any]) -> bool:
    """`numpy.load` gives a saved bfloat16 array back as pairs of raw bytes, which are taken for what they were."""
    return array.dtype.name in ("bfloat16", "void16") and array.dtype.names is None


def _shared(value: Any) -> object:
    """The same memory, in a form that the extension reads."""
    if isinstance(value, np.ndarray):
        return (value.view(np.uint16),) if _is_bfloat16(value) else value
    return value.detach() if getattr(value, "requires_grad", False) else value


def readable(value: Any) -> object:
    """Anything that NumPy or DLPack takes for an array, in a form that the extension reads."""
    if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
        value = np.asarray(value)
        native = value.dtype if value.dtype.isnative else value.dtype.newbyteorder("=")
        value = value.astype(native, order="C", copy=False)
    return _shared(value)


class Model:
    """A compiled model with its own threads, memory and state. `load` makes one.

    Threads that share it take turns; to run at once, each loads its own, and the weights stay shared.
    """

    def __init__(self, native: _core.Model) -> None:
        self._native = native
        self._types = {port.name: _numpy_type(port.dtype) for port in self.outputs}

    @property
    def inputs(self) -> list[Port]:
        """What `run` takes."""
        return [Port(*fields) for fields in self._native.inputs()]

    @property
    def outputs(self) -> list[Port]:
        """What `run` gives."""
        return [Port(*fields) for fields in self._native.outputs()]

    @property
    def states(self) -> list[Port]:
        """What it keeps from one run for the next. These are not among the inputs and outputs."""
        return [Port(*fields) for fields in self._native.states()]

    @property
    def dims(self) -> dict[str, Sequence[int]]:
        """The sizes that each dimension may have in a run, as a range or a list. Empty if all shapes are fixed."""
        return {name: listed or range(least, most + 1) for name, least, most, listed in self._native.dimensions()}

    @property
    def threads(self) -> int:
        """How many threads a run uses."""
        return self._native.threads()

    def run(self, inputs: Mapping[str, Any], *, out: Mapping[str, Any] | None = None) -> dict[str, NDArray[Any]]:
        """Runs the model, and gives its outputs by name as new NumPy arrays.

        Args:
            inputs: NumPy or DLPack arrays, by name. Their shapes give the dimensions their values. One that is
                contiguous and of the right type is read in place. Another type is converted where that is safe.
            out: Arrays to write some outputs into, which are then returned in place of new ones. Where an
                output's size depends on data, its array has the largest shape, and a view of its start is returned.

        Raises:
            InputError: A name, shape or type is wrong, the state is full, or an index in the data is out of range.
                The state is then as it was.
        """
        if not isinstance(inputs, Mapping) or not all(isinstance(name, str) for name in inputs):
            raise TypeError(f"run takes a dict of arrays, with the keys {[port.name for port in self.inputs]}")
        out = out or {}
        for name in out:
            if name not in self._types:
                raise InputError(f'the model has no output "{name}"\n  its outputs: {list(self._types)}')
        results: dict[str, NDArray[Any]] = {}

        rooms: list[list[int]] = []

        def allocate(shapes: list[list[int]]) -> list[object]:
            rooms.extend(shapes)
            for (name, dtype), shape in zip(self._types.items(), shapes, strict=True):
                results[name] = out[name] if name in out else np.empty(shape, dtype)
            return [_shared(result) for result in results.values()]

        shapes = self._native.run({name: readable(value) for name, value in inputs.items()}, allocate)
        for (name, result), room, shape in zip(results.items(), rooms, shapes, strict=True):
            if shape != room:
                found = (
                    (result if hasattr(result, "reshape") else np.from_dlpack(result))
                    .reshape(-1)[: math.prod(shape)]
                    .reshape(shape)
                )
                results[name] = found if name in out else found.copy()
        return results

    def reset(self) -> None:
        """Forgets the state, so that the next run starts as the first did."""
        self._native.reset()

    def __repr__(self) -> str:
        return f"<nettune.Model {describe_ports(self.inputs, self.outputs)}>"


def load(path: PathLike, threads: int | None = None) -> Model:
    """Loads a model file. It holds native code: trust it as you would a shared library.

    Args:
        path: A file that `CompiledModel.save` or the nettune command wrote.
        threads: By default the physical cores that this process may use.
    """
    return Model(_core.load(os.fspath(path), threads or 0))
