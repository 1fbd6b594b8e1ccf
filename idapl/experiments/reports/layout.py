"""Arranges a report's tables: one for each data set, or methods by data sets as in a paper."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from idapl.errors import IdaplError, unknown
from idapl.experiments.protocols import PROTOCOLS
from idapl.experiments.reports import wording
from idapl.experiments.reports.comparison import difference
from idapl.experiments.reports.published import paper_scores, unmet_conditions
from idapl.experiments.reports.sheets import Cell, Group, Sheet
from idapl.experiments.reports.tables import ZERO_SHOT, Report, Row, Table, averaged, lined_up
from idapl.support.wording import listed

_PUBLISHED, _DEVIATION = "Published", "deviation"
_ALL_ROWS = "All rows:"


@dataclass(frozen=True)
class Layout:
    """What a user asked of a report."""

    paper: bool = False  # methods by data sets
    columns: Sequence[str] = ()
    baseline: str | None = None

    def checked(self, report: Report) -> "Layout":
        """With each column as the tables spell it. What no table has is an error."""
        known = [column for table in report.tables for column in table.columns_with_harmonic()]
        known += [
            _PUBLISHED,
            "Views",
            "Seeds",
            *wording.COSTS,
            *([_DEVIATION] if self.paper else []),
        ]
        spelled = {column.casefold(): column for column in known}
        for name in self.columns:
            if name.casefold() not in spelled:
                raise IdaplError(f"No column {name!r}. There are: {', '.join(spelled.values())}.")
        if self.baseline is not None and not any(map(self.baseline_in, report.tables)):
            names = [name for table in report.tables for name in wording.row_names(table)]
            if begun := dict.fromkeys(name for name in names if name.startswith(self.baseline)):
                raise IdaplError(f"{self.baseline!r} could be any of the rows {listed(begun)}.")
            raise unknown("row", self.baseline, names)
        columns = dict.fromkeys(spelled[name.casefold()] for name in self.columns)
        return dataclasses.replace(self, columns=list(columns))

    def scores(self, table: Table) -> list[str]:
        """The table's columns of scores that were chosen; all of them, if none was."""
        own = table.columns_with_harmonic()
        return [column for column in self.columns if column in own] or own

    def baseline_in(self, table: Table) -> Row | None:
        """By its whole name or, where that is enough, without the brackets."""
        if self.baseline is None:
            return None
        wanted, names = self.baseline.casefold(), wording.row_names(table)
        places = [n for n, name in enumerate(names) if name.casefold() == wanted]
        places = places or [n for n, row in enumerate(table.rows) if row.label.casefold() == wanted]
        if len(places) > 1:  # an average over data sets with other settings has rows without scores
            places = [n for n in places if any(table.rows[n].scores.values())]
        if len(places) > 1:
            raise IdaplError(
                f"{self.baseline!r} fits several rows of {table.protocol} on {table.dataset}: "
                f"{'; '.join(repr(names[n]) for n in places)}. Name one, or report on a subfolder."
            )
        return table.rows[places[0]] if places else None


class _Panel(NamedTuple):
    """A table's part in a sheet. Its rows are in the order of the sheet's."""

    name: str
    table: Table
    columns: list[str]


def sheets(report: Report, layout: Layout) -> Iterator[Sheet]:
    """Each table of scores, followed by its differences from the baseline."""
    if layout.paper:
        for tables in _side_by_side(report, layout):
            yield from _by_data_set(tables, layout)
        return
    for table in report.tables:
        sheet = _of_one_table(table, layout)
        yield sheet
        yield from _compared(sheet, table, [_Panel("", table, layout.scores(table))], layout)


def _of_one_table(table: Table, layout: Layout) -> Sheet:
    rows, shared = [wording.cells(table, row) for row in table.rows], wording.shared_remarks(table)
    headings = [heading for heading in (rows[0] if rows else ()) if any(r[heading] for r in rows)]
    if layout.columns:
        chosen = [*layout.scores(table), *layout.columns]
        headings = [heading for heading in chosen if heading in headings]
    group = Group("", {heading: [Cell(row[heading]) for row in rows] for heading in headings})
    # Without a Views column, the labels must tell the rows apart.
    labels = [wording.row_label(row, shared) for row in table.rows]
    labels = labels if "Views" in headings else wording.row_names(table)
    return Sheet(wording.title(table), [*map(Cell, labels)], [group], wording.notes(table))


def _side_by_side(report: Report, layout: Layout) -> Iterator[list[Table]]:
    """The tables that make one sheet: a protocol's in one metric, or the targets of a transfer."""
    tables = [table for table in report.tables if not table.is_average]
    for protocol, metric in dict.fromkeys((t.protocol, t.metric) for t in tables if t.rows):
        own = [t for t in tables if t.protocol == protocol and (t.metric == metric or not t.rows)]
        if protocol in PROTOCOLS and PROTOCOLS[protocol].transfer:
            yield from ([t.of_target(c) for c in layout.scores(t)] for t in own if t.rows)
        else:
            yield own


def _by_data_set(tables: list[Table], layout: Layout) -> Iterator[Sheet]:
    lines = lined_up(tables)
    whole = averaged(tables, lines)
    shown = [column for column in whole.columns_with_harmonic() if column != "all"]
    scores = layout.scores(whole) if {*layout.columns} & {*shown, "all"} else shown or ["all"]
    panels = []
    for number, table in enumerate(tables):
        rows = [line[number] or Row(row.label) for line, row in zip(lines, whole.rows, strict=True)]
        panels.append(_Panel(table.dataset, dataclasses.replace(table, rows=rows), scores))
    # As in the papers, a transfer's average leaves out the data that was trained on.
    places = [number for number, table in enumerate(tables) if table.dataset != table.source]
    if len(places) > 1:
        mean = averaged([tables[n] for n in places], [[line[n] for n in places] for line in lines])
        panels.append(_Panel("Average of targets" if tables[0].source else "Average", mean, scores))

    labels, notes = _labels(whole)
    groups = [_scores(panel, whole.rows, layout) for panel in panels]
    if any(_PUBLISHED in group.columns for group in groups):
        notes.append("Published figures are the papers' own, without these departures.")
    pooled = [row for panel in panels for row in panel.table.rows]
    notes += wording.notes(dataclasses.replace(whole, rows=pooled), with_costs=False)
    source = f" from {tables[0].source}" if tables[0].source else ""
    title = f"{whole.protocol}{source}: {whole.metric} (%), {_seeds(whole, layout)}"
    sheet = Sheet(title, labels, groups, notes, "the highest mean of its column", floats=True)
    yield sheet
    yield from _compared(sheet, whole, panels, layout)


def _seeds(whole: Table, layout: Layout) -> str:
    most = max(len(row.seeds) for row in whole.rows)
    spread = " ± deviation" if _DEVIATION in layout.columns else ""
    return f"mean{spread} of {most} seeds" if most > 1 else "one seed"


def _labels(whole: Table) -> tuple[list[Cell], list[str]]:
    """What is unusual about a row becomes its footnotes, and about all rows, the sheet's notes."""
    departures = [wording.departures(row) for row in whole.rows]
    ran = [found for found, row in zip(departures, whole.rows, strict=True) if row.conditions]
    shared = [sentence for sentence in ran[0] if all(sentence in found for found in ran)]
    labels, cells = [row.label for row in whole.rows], []
    for label, name, found in zip(labels, wording.row_names(whole), departures, strict=True):
        own = tuple(sentence for sentence in found if sentence not in shared)
        cells.append(Cell(label if labels.count(label) == 1 else name, notes=own))
    return cells, [" ".join([_ALL_ROWS, *shared])] if shared else []


def _scores(panel: _Panel, overall: list[Row], layout: Layout) -> Group:
    table, columns = panel.table, {}
    seeds = max(len(row.seeds) for row in overall)
    for column in panel.columns:
        best = _best(table.rows, column)
        columns[column] = [
            Cell(
                wording.score(row, column, _DEVIATION in layout.columns, counting=False),
                any(row is leader for leader in best),
                _fewer_seeds(len(row.by_seed(column)), seeds) if row.label != ZERO_SHOT else (),
            )
            for row in table.rows
        ]
    others = [wording.cells(table, row) for row in table.rows]
    for heading in layout.columns:
        if heading == _PUBLISHED:
            cells = [_published(table, row, panel.columns) for row in table.rows]
        elif heading in ("Views", "Seeds", *wording.COSTS):
            cells = [Cell(row[heading]) for row in others]
        else:
            continue
        if any(cell.text for cell in cells):
            columns[heading] = cells
    return Group(panel.name, columns)


def _best(rows: list[Row], column: str) -> list[Row]:
    """Those with the highest mean, as printed. Validation scores yield to any test score."""
    ranks = [
        (row, (not row.conditions or row.conditions.split != "val", round(mean, 1)))
        for row in rows
        if (mean := row.mean(column)) is not None
    ]
    highest = max((rank for _, rank in ranks), default=None)
    return [row for row, rank in ranks if rank == highest]


def _fewer_seeds(count: int, most: int) -> tuple[str, ...]:
    return (f"Over {count} of the {most} seeds.",) if 0 < count < most else ()


def _published(table: Table, row: Row, columns: list[str]) -> Cell:
    """Here the row's footnotes say how it departs from the paper, so the figure always shows."""
    halves = {"base", "novel"} if "H" in columns else set()
    figures = [f for c, f in paper_scores(table, row).items() if c in columns or c in halves]
    unmet = unmet_conditions(table, row) if figures else {}
    notes = (f"Published for {wording.setting_name(key)} {value}." for key, value in unmet.items())
    return Cell(wording.figures(figures), notes=tuple(notes))


def _compared(sheet: Sheet, table: Table, panels: list[_Panel], layout: Layout) -> Iterator[Sheet]:
    """`table` has the sheet's rows."""
    if layout.baseline is None or not table.rows:
        return
    if not (baseline := layout.baseline_in(table)):
        yield Sheet(f"{sheet.title}: no row {layout.baseline!r} to compare with", [], [])
        return
    place = [row is baseline for row in table.rows].index(True)
    others = [number for number in range(len(table.rows)) if number != place]
    groups = []
    for name, part, columns in panels:
        base, cells = part.rows[place], {}
        for column in columns:
            cells[column] = [_difference(part.rows[n], base, column) for n in others]
        groups.append(Group(name, cells))
    name = wording.row_names(table)[place]
    notes = [
        "Paired by seed and by test image. In brackets is the 95 % interval over both; it makes no "
        "allowance for the number of comparisons."
    ]
    if sheet.floats:
        notes += [note for note in sheet.notes if note.startswith(_ALL_ROWS)]
        if own := sheet.labels[place].notes:
            notes.append(" ".join(["The baseline:", *own]))
        labels = [sheet.labels[number] for number in others]
    else:
        labels = [Cell(wording.row_names(table)[number]) for number in others]
    title = f"{sheet.title}: difference from {name}, in points"
    yield Sheet(title, labels, groups, notes, "the interval leaves out 0", sheet.floats)


def _difference(row: Row, baseline: Row, column: str) -> Cell:
    found = difference(row, baseline, column)
    text = "none" if found.points is None else f"{found.points:+z.1f}"
    notes = [found.why_not] if found.why_not else []
    if found.interval:
        text += " ({:+.1f} to {:+.1f})".format(*found.interval)
    seeds = {seed for each in (row, baseline) if each.label != ZERO_SHOT for seed in each.seeds}
    if 0 < len(found.seeds) < len(seeds):
        notes.append(f"Over the seeds that both rows have: {', '.join(map(str, found.seeds))}.")
    return Cell(text, found.is_clear, tuple(notes))
