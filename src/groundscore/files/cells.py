"""The values in a CSV file's cells. One that does not parse stays text, for a schema to name."""

import ast
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import repeat
from typing import Annotated, Any

import msgspec

from groundscore.errors import GroundscoreError
from groundscore.patterns import regex

_NUMBERS = {"x", "y", "w", "h", "x1", "y1", "x2", "y2", "xmin", "ymin", "xmax", "ymax"}
_NUMBERS |= {"score", "seconds"}
# As pandas, databases and spreadsheets write a null. "None" may be what a model said.
_NULLS = {"", "null", "NULL", "nan", "NaN", "NA", "<NA>", "#N/A", "\\N"}
_WHOLE_WITH_POINT = regex(r"\d+\.0")
_GROUPED = regex(r"-?[1-9]\d{0,2}[.,]\d{3}")
_SPACED_GROUP = regex(r"(?<=\d)[ '\u00a0\u202f](?=\d{3})")
_LAST_MARK = regex(r"([.,])\d+$")
_SPACED_ITEMS = r"(?<=[\d.\]])\s+(?=[-\d\[])"
_WRAPPER = r"(\w+\.)?(array|[tT]ensor|u?int\d+|float\d+|str_)"
_decode_numbers = msgspec.json.Decoder(Annotated[list[float], msgspec.Meta(min_length=1)]).decode

Number = float | str | None


def parse_columns(
    columns: Mapping[str, Sequence[str]],
    roles: Mapping[str, str],
    separator: str,
    place: Callable[[int], str],
) -> dict[str, list[Any]]:
    """Each column's values, by what its role or else its name says. `place` names a row."""
    numbers = [cells for name, cells in columns.items() if roles.get(name, name) in _NUMBERS]
    mark = _decimal_mark(numbers, separator, place)
    number = _with_mark(mark)

    def parse(role: str, cells: Sequence[str]) -> Iterable[Any]:
        if role in _NUMBERS:
            with suppress(ValueError):
                if mark == "." and _NULLS.isdisjoint(cells):
                    return list(map(float, cells))
                if mark == "," and "." not in "".join(cells) and _NULLS.isdisjoint(cells):
                    return list(map(float, map(str.replace, cells, repeat(","), repeat("."))))
            return map(number, cells)
        parser = _PARSERS.get(role)
        if parser is None:
            return map(str.strip, cells)
        with suppress(ValueError, RecursionError):  # a column in its usual form is read at once
            if parser is number_list:
                return list(map(_decode_numbers, cells))
            if parser is nested:
                return list(map(msgspec.json.decode, cells))
        if parser is _size and all(map(str.isdecimal, cells)):
            return map(float, cells)
        if parser is _id:
            ids = list(map(str.strip, cells))
            if _NULLS.isdisjoint(ids) and ".0\n" not in "\n".join([*ids, ""]):
                return ids
        return (None if cell.strip() in _NULLS else parser(cell) for cell in cells)

    return {name: list(parse(roles.get(name, name), cells)) for name, cells in columns.items()}


def _decimal_mark(columns: list[Sequence[str]], separator: str, place: Callable[[int], str]) -> str:
    """`1,250` may be 1250 or 1.25, so only the file's other numbers can tell."""
    doubtful = None
    for column in columns:
        if all(map(str.isdecimal, column)):
            continue
        for row, number in enumerate(map(str.strip, column)):
            if number.isdecimal():
                continue
            if _GROUPED.fullmatch(number):
                # A decimal point needs no proof, except where semicolons stand in for commas.
                if "," in number or separator == ";":
                    doubtful = doubtful or (row, number)
            elif mark := _LAST_MARK.search(number):
                return mark[1]
    if doubtful:
        raise GroundscoreError(
            f"{place(doubtful[0])}: {doubtful[1]} may have a decimal mark or a thousands "
            "separator, and no other number tells. Save the numbers without a thousands separator "
            "and with two or four decimals."
        )
    return "."


def _with_mark(decimal: str) -> Callable[[str], Number]:
    other = "," if decimal == "." else "."
    groups = re.compile(rf"(?<=\d)(?<!^0)[{other}](?=\d{{3}}(?!\d))")

    def number(cell: str) -> Number:
        if other not in cell:
            try:
                return float(cell.replace(decimal, "."))
            except ValueError:
                pass
        with suppress(ValueError):
            return float(_SPACED_GROUP.sub("", groups.sub("", cell)).replace(decimal, "."))
        return nested(cell) if cell.strip() not in _NULLS else None

    return number


def _size(cell: str) -> Number:
    """A size has no decimals, so `1,024` and `1.024` are both 1024."""
    if cell.isdecimal():
        return float(cell)
    digits = _SPACED_GROUP.sub("", re.sub(r"(?<=\d)[.,](?=\d{3}(?!\d))", "", cell))
    with suppress(ValueError):
        return float(digits.replace(",", "."))
    return cell


def _id(cell: str) -> str:
    """pandas writes `17.0` for an id that has been through a column of floats."""
    cell = cell.strip()
    return cell[:-2] if cell.endswith(".0") and _WHOLE_WITH_POINT.fullmatch(cell) else cell


def number_list(cell: str) -> Any:
    """`[1, 2.5]`, `(1,2.5)`, `1 2.5`, `640x480`, or with decimal commas `1; 2,5`."""
    if cell.strip() in _NULLS:
        return None
    inner = cell.strip("[]() \t").replace("x", " ")
    parts = inner.replace(",", ".").split(";") if ";" in inner else inner.replace(",", " ").split()
    try:
        return list(map(float, parts)) or None
    except ValueError:
        return False if cell.strip() == "FALSE" else nested(cell)


def nested(cell: str) -> Any:
    """The JSON or Python literal in a cell, as NumPy and torch print theirs too, or its text."""
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    for text in (cell, re.sub(_SPACED_ITEMS, ",", cell)):
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(_Unwrapping().visit(ast.parse(text.strip(), mode="eval")))
    return cell.strip()


class _Unwrapping(ast.NodeTransformer):
    """Makes `[1.0]` of `tensor([1.0], device='cuda:0')` and of `[np.float64(1.0)]`."""

    def visit_Call(self, node: ast.Call) -> Any:
        is_wrapper = node.args and re.fullmatch(_WRAPPER, ast.unparse(node.func))
        return self.visit(node.args[0]) if is_wrapper else node


def _flag(cell: str) -> bool | str:
    """Other text, such as an error's, stays as it is."""
    word = cell.strip().lower().removesuffix(".0")
    return word in ("true", "1", "yes") or (word not in ("false", "0", "no", "none") and cell)


_PARSERS: dict[str, Callable[[str], Any]] = {
    **dict.fromkeys(["id", "image_id"], _id),
    **dict.fromkeys(["width", "height", "input_width", "input_height"], _size),
    **dict.fromkeys(["input_tokens", "output_tokens"], _size),
    **dict.fromkeys(["xyxy", "xywh", "point", "bbox", "pred_bbox", "input_size"], number_list),
    **dict.fromkeys(["truth_xyxy", "truth_xywh"], number_list),
    **dict.fromkeys(["segmentation", "instances", "ignored_region"], nested),
    **dict.fromkeys(["cut_off", "filtered", "error", "no_target"], _flag),
    "answer": str,
}
