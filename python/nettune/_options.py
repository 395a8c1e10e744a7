"""Checks keyword arguments, and hands them to the extension."""

import operator
import os
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import TypeAlias

from . import _core
from ._errors import InputError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Sequence[PathLike]
Sizes: TypeAlias = int | str | Sequence[int]
Duration: TypeAlias = str | float | timedelta


def fill(options: object, **values: object) -> None:
    """Sets the fields whose values are not None."""
    for name, value in values.items():
        if value is None:
            continue
        try:
            setattr(options, name, value)
        except TypeError:
            raise InputError(f"{name}={value!r} has the wrong type, or is out of range") from None


def path_list(paths: Paths) -> list[str]:
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]


def text_list(texts: str | Sequence[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def seconds(name: str, duration: Duration) -> float:
    return _core.parse_duration(name, str(duration.total_seconds() if isinstance(duration, timedelta) else duration))


def task_ids(tasks: int | str | Iterable[int]) -> list[int]:
    if isinstance(tasks, str):
        return _core.parse_tasks("tasks", tasks)
    return list(tasks) if isinstance(tasks, Iterable) else [tasks]


def sizes_text(what: str, sizes: Sizes) -> str:
    """Spells sizes as a flag does."""
    if isinstance(sizes, str):
        return sizes
    if isinstance(sizes, range) and sizes.step == 1 and sizes:
        return f"{sizes[0]}..{sizes[-1]}"
    if isinstance(sizes, range | list | tuple) and not sizes:
        raise InputError(f"{what}={sizes!r} holds no size")
    try:
        return ",".join(str(operator.index(size)) for size in (sizes if isinstance(sizes, Iterable) else [sizes]))
    except TypeError:
        raise InputError(f"{what}={sizes!r} has the wrong type; give a whole number, a range or a list") from None


def shape_text(what: str, shape: str | Sequence[Sizes]) -> str:
    if isinstance(shape, str):
        return shape
    if not isinstance(shape, Iterable):
        raise InputError(f"{what}={shape!r} has the wrong type; give a list of extents")
    # An x between the axes tells them from a list of sizes. After a lone axis it does the same.
    return "".join(sizes_text(what, sizes) + "x" for sizes in shape) or "scalar"


def compile_options(logs: Paths | None, **values: object) -> _core.CompileOptions:
    options = _core.CompileOptions()
    fill(options, **values)
    if logs is not None:
        options.set_logs(path_list(logs))
    return options
