import re

# From the names in the library's messages to Python's.
_NAMES = [
    (re.compile(pattern), name)
    for pattern, name in (
        (r"set Options::(\w+)", r"give the Context a \1"),
        (r"must be (?:k[A-Z]|one )[\w ,]+ \((.*)\)", r"must be from \1"),
        (r"\b(?:eltwise|binary|reduction|resampling)_(?=\w+(?: |'|$))", ""),
        (
            r"(?<= )k(Accumulate|Relu|Tanh|Logistic)\b",
            lambda found: f'"{found[1].lower()}"',
        ),
        (r"QuantizeWeights\(\)", "quantize_weights()"),
        (r"(?<= )(Reorder|Start)\(\)", lambda found: found[0].lower()),
        (r"(?<![^ ])dst(?=[ :,;]|$)", "out"),
        (r"(?<![^ ])pad_begin(?= )", "padding"),
    )
]


class Error(Exception):
    """A call failed. The message names the cause."""

    @classmethod
    def _of_library(cls, message: str) -> "Error":
        for pattern, name in _NAMES:
            message = pattern.sub(name, message)
        return cls(message)


class InvalidArgumentError(Error, ValueError):
    """An array, an option or a file's content is wrong."""


class NotFoundError(Error, FileNotFoundError):
    """A file does not exist."""
