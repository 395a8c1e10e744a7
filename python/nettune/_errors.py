"""The exceptions and warnings."""

import re
import shlex


class Error(Exception):
    """The base of nettune's exceptions. On its own it reports a fault in nettune."""


class InputError(Error, ValueError):
    """A file, an option or an array is wrong. The message names it and the way out."""


class Failure(Error, RuntimeError):
    """The work failed though the input was good: a full disk, no working device, `strict` unmet."""


class FallbackWarning(UserWarning):
    """Some tasks were compiled with default schedules. The model is correct, but may be slower."""


class TuningWarning(UserWarning):
    """Something is amiss with a log or a tuning run, such as a damaged line or a lost worker."""


_SETTINGS = re.compile(r"(?: --(?:dim|shape) (?:'[^']*=\w+'|[^\s']+=\w+))+$", re.MULTILINE)
_ENTRY = re.compile(r"(?<=\s)--(dim|shape) ([^\s=]+)$", re.MULTILINE)
_KEYWORDS = {"dim": "dims", "shape": "shapes", "output-name": "output_names", "worker": "workers"}
_FLAG = re.compile(
    r"(?<=\s)--(dim|shape|typical|state|output-name|worker|signature|strict|threads|target|precision|timeout|time|trials"
    r"|(?:task-)?early-stop)(?![\w-])(?: (\d+)(?![\w=]))?"
)


def _as_arguments(flags: re.Match[str]) -> str:
    words = shlex.split(flags[0])
    groups: dict[str, list[str]] = {}
    for flag, setting in zip(words[::2], words[1::2], strict=True):
        name, value = setting.rsplit("=", 1)
        text = value if flag == "--dim" else "[" + value.replace("scalar", "").replace("x", ", ") + "]"
        groups.setdefault(_KEYWORDS[flag[2:]], []).append(f'"{name}": {text}')
    return " " + ", ".join(f"{keyword}={{{', '.join(items)}}}" for keyword, items in groups.items())


def in_python_terms(message: str) -> str:
    """Rewrites the command-line flags that a message suggests as keyword arguments."""

    def keyword(flag: re.Match[str]) -> str:
        return f"{_KEYWORDS.get(flag[1], flag[1].replace('-', '_'))}={flag[2] or ''}"

    message = _ENTRY.sub(lambda flag: f'{_KEYWORDS[flag[1]]}["{flag[2]}"]', message)
    return _FLAG.sub(keyword, _SETTINGS.sub(_as_arguments, message))
