"""How numbers and empty cells are written. The patterns suit both Python's `re` and RE2."""

from __future__ import annotations

import re

MINUS = "\u2212"
SPACES = " \u00a0\u202f"
NO_VALUE = ("", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None")

_SIGN = f"[-+{MINUS}]?"
_EXPONENT = f"(?:[eE]{_SIGN}[0-9]+)?"
_NOT_FINITE = "(?i:nan|inf|infinity)"

INTEGER = "-?[0-9]+"
IDENTIFIER = r"0[0-9]+|\+[0-9]{8,}"  # What a number cannot hold: leading zeros, a phone's plus.
POINT_FRACTION = rf"{_SIGN}[0-9]*\.[0-9]+{_EXPONENT}"
COMMA_FRACTION = rf"{_SIGN}[0-9]*,[0-9]+{_EXPONENT}"
COMMA_OR_THOUSANDS = rf"{_SIGN}[1-9][0-9]{{0,2}},[0-9]{{3}}"
SPREADSHEET_ERROR = r"#[A-Z/0]{3,}[!?]"


def number(decimal: str) -> str:
    """`decimal` lists the marks allowed. D is Fortran's exponent."""
    fraction = f"(?:[0-9]+[{decimal}][0-9]*|[{decimal}][0-9]+)"
    return f"{_SIGN}(?:(?:[0-9]+|{fraction}){_EXPONENT}|{fraction}[dD][-+][0-9]+|{_NOT_FINITE})"


def grouped(marks: str) -> str:
    """A number with one of `marks` between its thousands."""
    fraction = "[{}]".format("".join(mark for mark in ".," if mark not in marks))
    return f"{_SIGN}[1-9][0-9]{{0,2}}(?:[{marks}][0-9]{{3}})+(?:{fraction}[0-9]*)?"


THOUSANDS_MARKS = {",": ",", ".": ".", " ": SPACES, "'": "'\u2019", "_": "_"}

# Whatever its writer meant as a number, even where we do not read it as one.
NUMBER_LIKE = "|".join(
    [
        number(".,"),
        *map(grouped, THOUSANDS_MARKS.values()),
        r"\([0-9][0-9.,]*\)|[0-9][0-9.,]*-",
        "[-\uff0d]?[\uff10-\uff19][\uff10-\uff19.\uff0e]*",
        SPREADSHEET_ERROR,
    ]
)

is_number_like = re.compile(NUMBER_LIKE).fullmatch
