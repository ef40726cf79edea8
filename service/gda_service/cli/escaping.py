"""Make users' text safe for where it is going: a terminal, or a spreadsheet."""

import re

# Control characters, and those that break lines or reverse the text around them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
# A spreadsheet set to other separators starts a new cell at these, quoted or not. Some read the
# full-width signs as formulas too.
_FORMULA = re.compile(
    r'(?:^|(?<=[;\t\r\n]))(?=(?:[^\S\t\r\n]|["\x00-\x08\ufeff])*+[=+\-@\uff1d\uff0b\uff0d\uff20])'
)


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def inert(text: str) -> str:
    """With an apostrophe wherever a formula could start. A number, such as -5, is left alone."""
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub("'", text)
