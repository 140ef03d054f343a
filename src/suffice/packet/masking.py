"""Making text fit to publish: no secret, no path of this machine, no terminal colour."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

MASK = "***"
SECRET_NAME = re.compile(
    r"SECRET|TOKEN(?!IZ)|PASSW|PASSPHRASE|CREDENTIAL|PRIVATE|COOKIE|WEBHOOK|CONNECTION_?STRING"
    r"|(KEYS?|PASS|_PWD|(?<![A-Z])(O?AUTH|AUTHORIZATION|PAT|JWT|DSN|SALT|CERT))(?![A-Z])",
    re.I,
)
_URL_SECRET = r"://(?:[^\s/:@]*:([^\s/]+)|([^\s/:@]{16,}))@"
_NO_SECRET = r"(?i)true|false|none|null|.{0,3}"
_WORD = r"[A-Z]?[a-z]+|[A-Z]+|[\d.]+"
_PIECE, _ANCHOR = 12, 6  # any piece of 12 characters holds one of the anchors, cut every 6
_PATH = r"""(?<![\w/.>~-])(?:[A-Za-z]:)?[/\\][^\s'"(),:]{0,1000}"""
_COLOUR = r"\x1b\[[0-9;]*[A-Za-z]"
_TIDY = (
    ("environ(", r"environ\(\{.*", f"environ({MASK})"),
    (" at 0x", r" at 0x[0-9a-fA-F]{6,}", " at 0x..."),
    ("pytest-of-", r"pytest-of-[^/\\\s]+[/\\]+pytest-\d+", "pytest"),
)
_PYTHON = _PATH + r"(?=[/\\](?:lib(?:64)?/python3|Lib\\|bin/|Scripts\\))"


class Scrubber:
    """Called with text, it returns what may go into a packet."""

    def __init__(self, top: Path, environ: Mapping[str, str] = os.environ) -> None:
        import tempfile

        self.secrets = sorted(set(_secrets(environ)))
        places = {tempfile.gettempdir(): "<tmp>", os.path.expanduser("~"): "~", str(top): "."}
        self.places = [
            (form, rf"(?<![\w.>~-]){re.escape(form)}(?![\w-]|\.\w){after}", plain)
            for path, name in sorted(places.items(), key=lambda place: -len(place[0]))
            for form in {path, Path(path).as_posix(), path.replace("\\", "\\\\")}
            for after, plain in ([(r"[/\\]+", "")] if name == "." else []) + [("", name)]
            if len(Path(path).parts) > 1
        ]

    def __call__(self, text: str) -> str:
        text = self.hide(text)
        for sign, pattern, plain in (*self.places, *_TIDY):
            text = re.sub(pattern, plain, text) if sign in text else text
        if any(sign in text for sign in ("/bin/", "/python3", "Lib\\", "Scripts\\")):
            text = re.sub(_PYTHON, "<prefix>", text)
        return text

    def hide(self, text: str) -> str:
        """Mask secrets alone, and spell out what UTF-8 cannot hold."""
        if "\x1b" in text:  # colour can split a secret
            text = re.sub(_COLOUR, "", text)
        spans = sorted(span for secret in self.secrets for span in _spans(text, secret))
        parts, at = list[str](), 0
        for start, end in spans:
            if start > at or not parts:
                parts += [text[at:start], MASK]
            at = max(at, end)
        text = "".join([*parts, text[at:]])
        if "://" in text:
            text = re.sub(_URL_SECRET, f"://{MASK}@", text)
        return text.encode("utf-8", "backslashreplace").decode()


def _secrets(environ: Mapping[str, str]) -> Iterator[str]:
    """Each secret, in the spellings that programs print."""
    import html
    from json import dumps
    from urllib.parse import quote, quote_plus, unquote

    for name, value in environ.items():
        found = [a or b for a, b in re.findall(_URL_SECRET, value)]
        found += [value.strip()] if SECRET_NAME.search(name) and not os.path.isfile(value) else []
        for secret in found:
            data = os.fsencode(secret)
            forms = {secret, repr(data)[2:-1], dumps(secret)[1:-1], html.escape(secret)}
            forms |= {quote(data), quote(data, ""), quote_plus(data), unquote(secret)}
            forms |= {repr(form)[1:-1] for form in forms}  # as pytest then shows it
            yield from (form for form in forms if not re.fullmatch(_NO_SECRET, form))


def _spans(text: str, secret: str) -> Iterator[tuple[int, int]]:
    """Where the secret is, or a piece: pytest cuts long values short, and wraps and diffs them."""
    if len(secret) < _PIECE:
        if secret in text:
            pattern = re.escape(secret)
            if re.fullmatch(_WORD, secret):  # a plain word or number must stand alone
                pattern = rf"(?:(?<!\w)|(?<=\\[nt])|(?<=\s-[a-z])){pattern}(?!\w)"
            yield from (match.span() for match in re.finditer(pattern, text))
        return
    anchors = [(at, _ANCHOR) for at in range(0, len(secret) - _ANCHOR + 1, _ANCHOR)]
    for offset, size in [*anchors, (0, 4), (len(secret) - 4, 4)]:
        start = text.find(anchor := secret[offset : offset + size])
        while start >= 0:
            back = _shared(secret[:offset][::-1], text[max(0, start - offset) : start][::-1])
            end = start + _shared(secret[offset:], text[start : start + len(secret) - offset])
            first = start - back
            is_head = back == offset and text.startswith("...", end)
            is_tail = end - start == len(secret) - offset and text.endswith("...", 0, first)
            if end - first >= _PIECE or is_head or is_tail:
                yield first, end
            start = text.find(anchor, start + 1)


def _shared(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071
