"""A table as Markdown, LaTeX or CSV, in which users' text stays text."""

import csv
import io
import re
from collections.abc import Callable, Sequence
from itertools import groupby

from groundscore.data.view import INTERVAL, Cell, View, shown
from groundscore.errors import printable
from groundscore.files.spreadsheet import FORMULA_START
from groundscore.patterns import regex

_MARKDOWN_MARKS = regex(r"[\\`*\[\]<>|~$&#]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*`"}  # after a row's end, [ and * would be its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "†": r"\textsuperscript{\dag}",
        "‡": r"\textsuperscript{\ddag}",
        "·": r"\textperiodcentered{}",
        "\ufffd": "?",
    }
)


def to_markdown(view: View) -> str:
    """A pipe table with aligned columns, between its title and its notes."""
    table = _cells(view, _markdown_text, "**{}**".format)
    widths = [max(3, *map(len, column)) for column in zip(*table, strict=True)]
    rule = ["-" * w if at < view.left else "-" * (w - 1) + ":" for at, w in enumerate(widths)]
    lines = [
        " | ".join(
            cell.ljust(width) if at < view.left else cell.rjust(width)
            for at, (cell, width) in enumerate(zip(cells, widths, strict=True))
        )
        for cells in (table[0], rule, *table[1:])
    ]
    body = "\n".join(f"| {line} |" for line in lines)
    blocks = [_markdown_text(view.title), body, *map(_markdown_text, view.footnotes)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def to_latex(view: View, groups: Sequence[str] = ()) -> str:
    """A `table` for booktabs and graphicx, with the title and the notes as its caption.

    `groups` has a heading, or an empty string, to stand above each column's own.
    """
    heading, *rows = (
        " & ".join(cells) + r" \\" for cells in _cells(view, _latex_text, r"\textbf{{{}}}".format)
    )
    caption = " ".join(filter(None, [view.title and f"{view.title}.", *view.footnotes]))
    lines = [
        r"\begin{table}",
        r"\centering",
        *([rf"\caption{{{_latex_text(caption)}}}"] if caption else []),
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * view.left}{'r' * (len(view.headings) - view.left)}}}",
        r"\toprule",
        *(_group_lines(groups) if any(groups) else []),
        heading,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _group_lines(groups: Sequence[str]) -> list[str]:
    cells, rules, start = [], [], 1
    for name, columns in groupby(groups):
        span = len(list(columns))
        cells.append(rf"\multicolumn{{{span}}}{{c}}{{{_latex_text(name)}}}")
        rules += [rf"\cmidrule(lr){{{start}-{start + span - 1}}}"] if name else []
        start += span
    return [" & ".join(cells) + r" \\", " ".join(rules)]


def to_csv(view: View) -> str:
    """Headings and rows only. An interval takes two columns; what is undefined is empty."""
    columns: list[list[Cell]] = []
    for at, heading in enumerate(view.headings):
        cells = [row[at] for row in view.rows]
        if heading == INTERVAL and all(isinstance(cell, tuple | None) for cell in cells):
            ends = [cell if isinstance(cell, tuple) else (None, None) for cell in cells]
            columns += [["low", *(low for low, _ in ends)], ["high", *(high for _, high in ends)]]
        else:
            columns.append([heading, *cells])
    stream = io.StringIO()
    rows = zip(*(map(_csv_cell, column) for column in columns), strict=True)
    csv.writer(stream, lineterminator="\n").writerows(rows)
    return stream.getvalue()


def _csv_cell(cell: Cell) -> str:
    if isinstance(cell, str):
        return re.sub(FORMULA_START, r"'\1", printable(cell))
    return "" if cell is None else shown(cell).replace(",", "")


def _cells(view: View, escape: Callable[[str], str], bold: Callable[[str], str]) -> list[list[str]]:
    """The headings, then the rows."""
    return [
        [
            bold(text) if (row, at) in view.strong and text else text
            for at, text in enumerate(map(escape, map(shown, cells)))
        ]
        for row, cells in enumerate([view.headings, *view.rows], -1)
    ]


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())


def _markdown_text(text: str) -> str:
    return _MARKDOWN_MARKS.sub(r"\\\g<0>", _one_line(text))


def _latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX)


MARKUPS = {"markdown": to_markdown, "latex": to_latex, "csv": to_csv}
