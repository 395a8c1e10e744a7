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


_SETTINGS = re.compile(r"(?: --(?:dim|shape|typical|state) (?:'[^']*=[^']+'|[^\s']+=[^\s']+))+$", re.MULTILINE)
_SETTING = re.compile(r"(?:^|(?<=\s))--(dim|shape|typical|state) ([^\s'=]+)=([^\s']*[^\s':,])")
_EXAMPLES = re.compile(r"such as (\d+\.\.\d+) or ([\d,]+\d)")
_ENTRY = re.compile(r"(?:^|(?<=\s))--(dim|shape|typical) (?!or |and |gives)([^\s=:]+)(?=:|$| gives)", re.MULTILINE)
_KEYWORDS = {"dim": "dims", "shape": "shapes", "output-name": "output_names", "worker": "workers", "value": "values"}
_FLAG = re.compile(
    r"(?:^|(?<=\s))--(dim|shape|typical|state|output-name|worker|signature|strict|threads|target|precision|timeout"
    r"|time|trials|value|max-count|(?:task-)?early-stop)(?![\w-])(?: (\d+)(?![\w=]))?"
)


def _as_sizes(text: str) -> str:
    if ends := re.fullmatch(r"(\d+)\.\.(\d+)", text):
        return f"range({ends[1]}, {int(ends[2]) + 1})"
    if "," in text:
        return f"[{text.replace(',', ', ')}]"
    return text if re.fullmatch(r"-?\d+|[A-Z]", text) else f'"{text}"'


def _as_value(flag: str, text: str) -> str:
    if flag == "shape":
        return "[]" if text == "scalar" else f"[{', '.join(map(_as_sizes, text.split('x')))}]"
    return f'"{text}"' if flag == "state" else _as_sizes(text)


def _as_arguments(flags: str) -> str:
    words = shlex.split(flags)
    groups: dict[str, list[str]] = {}
    for option, setting in zip(words[::2], words[1::2], strict=True):
        flag, (name, value) = option[2:], setting.rsplit("=", 1)
        groups.setdefault(_KEYWORDS.get(flag, flag), []).append(f'"{name}": {_as_value(flag, value)}')
    return ", ".join(f"{keyword}={{{', '.join(items)}}}" for keyword, items in groups.items())


def in_python_terms(message: str) -> str:
    """Rewrites the command-line flags that a message suggests as keyword arguments."""

    def keyword(flag: re.Match[str]) -> str:
        return f"{_KEYWORDS.get(flag[1], flag[1].replace('-', '_'))}={flag[2] or ''}"

    message = _EXAMPLES.sub(lambda sizes: f"such as {_as_sizes(sizes[1])} or {_as_sizes(sizes[2])}", message)
    message = _SETTINGS.sub(lambda flags: " " + _as_arguments(flags[0]), message)
    message = _SETTING.sub(lambda flag: _as_arguments(shlex.join(flag[0].split())), message)
    message = _ENTRY.sub(lambda flag: f'{_KEYWORDS.get(flag[1], flag[1])}["{flag[2]}"]', message)
    return _FLAG.sub(keyword, message)
