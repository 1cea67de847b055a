"""JSON values one at a time, with their places in a stream of any length."""

import json
from collections.abc import Iterator
from typing import Any, NoReturn, TextIO

from groundscore.errors import GroundscoreError
from groundscore.patterns import regex

CHUNK_CHARACTERS = 2**20
MAX_ROW_CHARACTERS = 2**26

_SYMBOL = regex(r"[^ \t\r\n\ufeff]")
# A value that is cut in two fails at its last token, and none but a string is longer than this.
_TOKEN_CHARACTERS = 32
_decode = json.JSONDecoder(strict=False).raw_decode

Span = tuple[int, int, Any]


class Scanner:
    """Places are counted in characters from the start of the stream."""

    def __init__(self, stream: TextIO, source: object) -> None:
        self._stream, self._source = stream, source
        self._text, self._at = "", 0
        self._passed_characters = self._passed_lines = 0

    @property
    def place(self) -> int:
        """How far it has read."""
        return self._passed_characters + self._at

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while not (symbol := _SYMBOL.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._read_on():
                return ""
        self._at = symbol.start()
        return symbol[0]

    def value(self) -> Span:
        """The next value, after its start and end."""
        self.peek()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except json.JSONDecodeError as error:
                if not (self._may_go_on(error.pos, error.msg) and self._read_on()):
                    self._fail(error.msg.removesuffix(" at"), error.pos)
            except ValueError:
                self._fail("a number is too long", self._at)
            else:
                if not (self._may_go_on(end) and self._read_on()):
                    start, self._at = self.place, end
                    return start, self.place, value

    def values(self) -> Iterator[Span]:
        """All that is left, as in JSON Lines. Each value ends after the space that follows it."""
        while self.peek():
            start, _, value = self.value()
            self.peek()
            yield start, self.place, value

    def items(self) -> Iterator[Span]:
        """The items of the list that comes next."""
        for _ in self._entries("[", "]"):
            yield self.value()

    def keys(self) -> Iterator[Any]:
        """The keys of the object that comes next. The caller reads each one's value."""
        for _ in self._entries("{", "}"):
            key = self.value()[2]
            self._expect(":")
            yield str(key)

    def skip(self) -> None:
        """Pass over a value without holding all of a list."""
        for _ in self.items() if self.peek() == "[" else [self.value()]:
            pass

    def finish(self) -> None:
        """Stop unless this is the end."""
        if self.peek():
            self._fail("there is more after its end", self._at)

    def _entries(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        if self.peek() != closing:
            yield
            while self.peek() == ",":
                self._at += 1
                yield
        self._expect(closing)

    def _expect(self, symbol: str) -> None:
        if self.peek() != symbol:
            self._fail(f"expecting {symbol!r}", self._at)
        self._at += 1

    def _may_go_on(self, position: int, fault: str = "") -> bool:
        return len(self._text) - position < _TOKEN_CHARACTERS or fault.startswith("Unterminated")

    def _read_on(self) -> bool:
        held = len(self._text) - self._at
        if held > MAX_ROW_CHARACTERS:
            self._fail(f"a row is over the limit of {MAX_ROW_CHARACTERS // 2**20} MiB", self._at)
        if not (more := self._stream.read(max(CHUNK_CHARACTERS, held))):
            return False
        self._passed_characters += self._at
        self._passed_lines += self._text.count("\n", 0, self._at)
        self._text, self._at = self._text[self._at :] + more, 0
        return True

    def _fail(self, cause: str, position: int) -> NoReturn:
        line = self._passed_lines + self._text.count("\n", 0, position) + 1
        raise GroundscoreError(
            f"{self._source}, line {line}: cannot be read as JSON ({cause}). "
            "If the file was cut off, write or copy it again."
        ) from None
