"""Sets a sheet in LaTeX. It needs booktabs and, for a table that floats, graphicx."""

import re

from idapl.experiments.reports.sheets import Cell, Group, Sheet
from idapl.experiments.reports.wording import COLLAPSED, UNOFFICIAL
from idapl.support.escaping import printable

_WIDTH = 120  # characters of small type across a page
_HEIGHT = 54  # and lines down it
_SIGNS = {
    **{sign: rf"\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[*`"},  # they would join the command or the sign before
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "|": r"\textbar{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "±": r"$\pm$",
    UNOFFICIAL: r"$^\dagger$",
    COLLAPSED: r"$^\ddagger$",
}
_SHRUNK = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def typeset(sheet: Sheet) -> str:
    """A `tabular` and its notes or, if the sheet floats, whole tables with captions."""
    marks = sheet.footnotes()
    notes = [_raised([mark]) + _text(note) for note, mark in marks.items()]
    notes += map(_text, sheet.notes)
    if sheet.has_bold:
        notes.insert(0, f"Bold: {sheet.bold_means}.")
    footer = []
    if notes:
        footer = [r"\par\smallskip{\footnotesize\raggedright\noindent", "\n".join(notes), r"\par}"]
    blocks = [_tabular(sheet, groups, marks) for groups in sheet.blocks(_WIDTH)]
    if not sheet.floats:
        return "\n".join([comment(sheet.title), *blocks, *footer])
    # A float cannot break across pages, so a long table becomes several.
    together, lines = (
        max(1, _HEIGHT // (len(sheet.labels) + 4)),
        [r"% Needs booktabs and graphicx."],
    )
    for start in range(0, len(blocks), together):
        caption = _text(sheet.title) + (" (continued)" if start else "")
        lines += [r"\begin{table*}[tp]", rf"\caption{{{caption}}}"]
        lines.append(r"\centering\scriptsize\setlength{\tabcolsep}{3pt}")
        for block in blocks[start : start + together]:
            lines += [r"\par\smallskip", _SHRUNK, f"{block}}}"]
        lines += [*footer, r"\end{table*}"]
    return "\n".join(lines)


def comment(text: str) -> str:
    """A line that does not print."""
    return f"% {printable(text)}"


def _tabular(sheet: Sheet, groups: list[Group], marks: dict[str, str]) -> str:
    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    def cell(cell: Cell) -> str:
        text = rf"\textbf{{{_text(cell.text)}}}" if cell.bold else _text(cell.text)
        return text + _raised(sorted(marks[note] for note in cell.notes))

    headings = [heading for group in groups for heading in group.columns]
    columns = [sheet.labels, *(cells for group in groups for cells in group.columns.values())]
    alignment = ("c" if sheet.floats else "l") * len(headings)
    lines = [rf"\begin{{tabular}}{{l{alignment}}}", r"\toprule"]
    if sheet.is_flat:
        headings = [group.name for group in groups]
    elif groups[0].name:
        spans, rules, first = [""], "", 2
        for name, own in groups:
            spans.append(rf"\multicolumn{{{len(own)}}}{{c}}{{{_text(name)}}}")
            rules += rf"\cmidrule(lr){{{first}-{first + len(own) - 1}}}"
            first += len(own)
        lines += [line(spans), rules]
    lines += [line(["Method", *map(_text, headings)]), r"\midrule"]
    lines += [line([*map(cell, row)]) for row in zip(*columns, strict=True)]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"])


def _raised(marks: list[str]) -> str:
    return rf"\textsuperscript{{{','.join(marks)}}}" if marks else ""


def _text(text: str) -> str:
    text = printable(text).translate(str.maketrans(_SIGNS))
    text = re.sub(r'"([^"]*)"', r"``\1''", text)
    text = re.sub(r"(?<![^ (])-(?=\d)", "$-$", text)
    return re.sub("-(?=-)", "-{}", text)
