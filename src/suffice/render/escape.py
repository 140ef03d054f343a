"""Keeping users' text as text: in a terminal, in Markdown, and ahead of HTML's own escaping."""

import re

_UNSEEN = "\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff"
_IN_BLOCK, _IN_LINE = re.compile(f"[{_UNSEEN}]"), re.compile(f"[{_UNSEEN}\t\n]")
_MARKUP = re.compile(r"[\\`*\[\]<>&|~#$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.")


def visible(text: str) -> str:
    """Control characters spelt out, but for line ends and tabs."""
    return _IN_BLOCK.sub(_spell, text)


def one_line(text: str, limit: int = 500) -> str:
    """One line with no control character, nor anything that a CI runner takes for a command."""
    short = text if len(text) <= limit else f"{text[:limit]}..."
    return _IN_LINE.sub(_spell, short).replace("##[", "## [")


def markdown(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", one_line(text))


def code_span(text: str) -> str:
    """For use outside tables, where a bar would end the cell."""
    line = one_line(text)
    fence, pad = _fence(line, 1), " " * ("`" in line or not line)
    return f"{fence}{pad}{line}{pad}{fence}"


def code_block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}text\n{visible(text)}\n{fence}"


def tail(text: str, limit: int = 2000) -> str:
    """The end of a failure's account, which is where pytest gives the cause."""
    return text if len(text) <= limit else f"...{text[-limit:]}"


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _spell(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]
