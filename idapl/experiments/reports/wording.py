"""What a table says to a reader: its title, its rows' labels, its cells and its notes."""

from collections.abc import Iterable, Sequence

from idapl.experiments.reports.published import published_parameters, published_scores
from idapl.experiments.reports.tables import COLLAPSE_POINTS, ZERO_SHOT, Row, Table
from idapl.support.wording import counted

UNOFFICIAL, COLLAPSED = "†", "‡"
COSTS = {
    "Parameters": "parameters",
    "Encode s": "encoding_seconds",
    "Train s": "training_seconds",
    "Encode + train s": "total_seconds",
    "Peak MiB": "peak_memory_mib",
}


def title(table: Table) -> str:
    """The protocol, data set and metric, and what is true of every row."""
    heading = f"{table.protocol}: {table.dataset}, {table.metric} (%)"
    return "; ".join([heading, *shared_remarks(table)])


def shared_remarks(table: Table) -> list[str]:
    """What is true of every row, and so belongs in the title."""
    by_row = [_remarks(row) for row in table.rows if row.conditions]
    if not by_row:
        return []
    return [remark for remark in by_row[0] if all(remark in remarks for remarks in by_row)]


def row_label(row: Row, without: Sequence[str] = ()) -> str:
    """Its name and, in brackets, what is unusual about it."""
    remarks = [remark for remark in _remarks(row) if remark not in without]
    return f"{row.label} ({', '.join(remarks)})" if remarks else row.label


def row_names(table: Table) -> list[str]:
    """The labels of its rows, for where there is no Views column."""
    shared = shared_remarks(table)
    return told_apart([row_label(row, shared) for row in table.rows], table.rows)


def told_apart(names: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """A name says the views where nothing else differs."""
    views_by_name: dict[str, set[str]] = {}
    for name, row in zip(names, rows, strict=True):
        views_by_name.setdefault(name, set()).add(views(row))
    return [
        f"{name}, {views(row)} views" if len(views_by_name[name]) > 1 else name
        for name, row in zip(names, rows, strict=True)
    ]


def setting_name(key: str) -> str:
    """As short as a label needs it."""
    return "backbone" if "BACKBONE" in key else key.rpartition(".")[2]


def departures(row: Row) -> list[str]:
    """What is unusual about a row, a sentence each."""
    sentences = list(_remarks(row).values())
    if row.conditions and (stored := row.conditions.views):
        sentences.append(f"Trained on {counted(stored, 'stored view')} of each image.")
    return sentences


def _remarks(row: Row) -> dict[str, str]:
    """In a few words for a label, and in a sentence for a footnote."""
    remarks = {}
    swept = {axis for part in row.parts or [row] for run in part.runs for axis in run.places}
    for key, value in row.settings.items():
        if setting_name(key) not in swept:  # else the label has it
            remark = f"{setting_name(key)} {value}"
            remarks[remark] = f"{remark[0].upper()}{remark[1:]}."
    if conditions := row.conditions:
        if conditions.split != "test":
            remarks[conditions.split] = f"Tested on {conditions.split} images."
        remarks |= {share: f"Tested on {share}." for share in _thinning(row)}
        if conditions.precision and conditions.precision != "fp32":
            remarks[conditions.precision] = f"Computed in {conditions.precision}."
    return remarks


def _thinning(row: Row) -> list[str]:
    """Where the data sets of an average differ in it, it names them."""
    datasets: dict[int, dict[str, None]] = {}
    for run in (run for part in row.parts or [row] for run in part.runs):
        datasets.setdefault(run.conditions.every, {})[run.dataset] = None
    return [
        f"1 image in {every}" + (f" of {' and '.join(names)}" if len(datasets) > 1 else "")
        for every, names in datasets.items()
        if every > 1
    ]


def views(row: Row) -> str:
    """How many stored views of an image it trained on, or "fresh"."""
    if row.conditions is None or row.conditions.views is None:
        return ""
    return str(row.conditions.views or "fresh")


def cells(table: Table, row: Row) -> dict[str, str]:
    """All that can be said of a row, by heading."""
    texts = {"Views": views(row)}
    for column in table.columns_with_harmonic():
        texts[column] = score(row, column)
    published = published_scores(table, row)
    texts["Published"] = figures(published[c] for c in table.columns if c in published)
    seeds = [] if row.label == ZERO_SHOT else row.seeds
    texts["Seeds"] = "; ".join(_seed(table, row, seed) for seed in seeds)
    for heading, key in COSTS.items():
        cost = row.cost(key)
        texts[heading] = "" if cost is None else f"{cost:,.0f}"
    return texts


def figures(published: Iterable[float | None]) -> str:
    """A paper's figures in one cell."""
    return " / ".join("?" if figure is None else f"{figure:.1f}" for figure in published)


def score(row: Row, column: str, deviation: bool = True, counting: bool = True) -> str:
    """The mean and its marks. `counting` says how many seeds it has, if it lacks some."""
    count, mean = len(row.by_seed(column)), row.mean(column)
    words = ["missing" if mean is None else f"{mean:.1f}"]
    if deviation and count > 1:
        words.append(f"± {row.deviation(column):.1f}")
    if counting and 0 < count < len(row.seeds):
        words.append(f"({count} of {len(row.seeds)} seeds)")
    if column in row.unofficial or (column == "H" and row.unofficial & {"base", "novel"}):
        words.append(UNOFFICIAL)
    if row.collapsed_seeds(column):
        words.append(COLLAPSED)
    return " ".join(words)


def _seed(table: Table, row: Row, seed: int) -> str:
    figures = []
    for column in table.columns:
        score = row.by_seed(column).get(seed)
        mark = COLLAPSED if seed in row.collapsed_seeds(column) else ""
        figures.append("missing" if score is None else f"{score:.1f}{mark}")
    return f"{seed}: {'/'.join(figures)}"


def notes(table: Table, with_costs: bool = True) -> list[str]:
    """What the marks mean, and what a reader should know before comparing the rows."""
    if not table.rows:
        return ["All runs are missing."]
    runs = [run for row in table.rows if row.label != ZERO_SHOT for run in row.runs]
    lines = []
    if any(row.unofficial for row in table.rows):
        lines.append(
            f"{UNOFFICIAL} Not the official split, so not comparable with published figures."
        )
    if any(row.collapsed_seeds(column) for row in table.rows for column in table.columns):
        lines.append(
            f"{COLLAPSED} Collapsed: a run scored under half of zero-shot CLIP on the same images, "
            f"or more than {COLLAPSE_POINTS} points below it. The mean includes that run."
        )
    if with_costs and any("total_seconds" in run.costs and not run.in_checkout for run in runs):
        lines.append(
            'Runs under "Encode + train s" were saved by version 0.1, which timed the two together '
            "and took the peak memory of the whole process."
        )
    resources: dict[str, set[str]] = {}
    for run in runs:
        if run.extra_resources:
            resources.setdefault(run.method, set()).update(run.extra_resources)
    if resources:
        listed = (f"{method}: {', '.join(sorted(used))}" for method, used in resources.items())
        lines.append(f"Extra resources. {'; '.join(listed)}.")
    counts = published_parameters({run.method for run in runs})
    if with_costs and counts and table.protocol == "base2new":
        listed = (f"{method} {count}" for method, count in counts.items())
        lines.append(
            f"Published parameter counts, for all 102 Flowers102 names: {'; '.join(listed)}."
        )
    return lines
