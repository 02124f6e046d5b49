"""The results as tables for people to read."""

from collections.abc import Sequence
from math import isnan

from napari_mrhcp.core.words import counted
from napari_mrhcp.evaluation.comparison import Comparison, Method
from napari_mrhcp.evaluation.counts import Counts, DensityUnit, Stratum
from napari_mrhcp.evaluation.document import ReportTable
from napari_mrhcp.evaluation.metrics import Measures
from napari_mrhcp.evaluation.reliability import ADEQUATE, SEPARABILITY_CUTS, Reliability
from napari_mrhcp.evaluation.shaping import Composition

MOST_STRATA = 200
_MEASURES = {
    "coverage": ("Coverage", ".1%"),
    "mean_size": ("Mean size", ".2f"),
    "singleton_share": ("Singletons", ".1%"),
    "singleton_accuracy": ("Singleton accuracy", ".1%"),
}
_HEADINGS = [heading for heading, _ in _MEASURES.values()]


def number(value: float, style: str) -> str:
    """Format a number, with a dash for NaN."""
    return "–" if isnan(value) else format(value, style)


def counts(stratum: Stratum) -> ReportTable:
    """A row for each class of one image, subject or condition."""
    unit, per = stratum.unit, DensityUnit.suiting([stratum])[stratum.unit]
    certain = "exact" if stratum.scope == "complete" and not stratum.unclassified else "as outlined"
    header = ["Class", "Count", "95% interval", "Share", "95% interval", "Labelled"]
    header += [per.name.capitalize(), "Area covered"]
    header += [f"Median area ({unit}²)", f"Median diameter ({unit})"]
    rows = [
        [
            c.name,
            f"{c.count:,.0f}",
            _span(c.low, c.high, ",") if stratum.is_estimate else certain,
            number(c.share, ".1%"),
            _span(c.share_low, c.share_high, ".1%") if stratum.is_estimate else certain,
            f"{c.labelled:,}",
            rounded(c.density * per.factor),
            number(c.area_fraction, ".1%"),
            *map(rounded, (c.median_area, c.median_diameter)),
        ]
        for c in stratum.classes
    ]
    return ReportTable(stratum.name, header, rows, _denominator(stratum))


def counts_side_by_side(found: Counts) -> ReportTable:
    """A row for each image or subject, and a column for each class."""
    header = [found.by.capitalize(), "Objects", *(c.name for c in found.strata[0].classes)]
    rows = [
        [s.name, f"{s.objects:,.0f}"]
        + [f"{c.count:,.0f}" + f" ({_span(c.low, c.high, ',')})" * s.is_estimate for c in s.classes]
        for s in found.strata[:MOST_STRATA]
    ]
    note = "Rows with few audits borrow from their condition's. They need not add up to the total."
    note += _scope(found.strata)
    if len(found.strata) > MOST_STRATA:
        note += f" These are the first {MOST_STRATA} of {len(found.strata):,}: a CSV file has all."
    return ReportTable(f"By {found.by}, with 95% intervals", header, rows, note)


def regions(found: Counts) -> ReportTable:
    """A row for each region, with each class's count and density."""
    units, header = DensityUnit.suiting(found.strata), ["Image", "Region", "Subject", "Condition"]
    header += ["Area", "Objects", *(c.name for c in found.strata[0].classes)]
    rows = [
        [s.image or "", s.region or "whole image", s.subject or "", s.condition or ""]
        + [f"{rounded(s.area)} {s.unit}²", f"{s.objects:,.0f}"]
        + [f"{c.count:,.0f} ({rounded(c.density * units[s.unit].factor)})" for c in s.classes]
        for s in found.strata[:MOST_STRATA]
    ]
    per = " or ".join(sorted({units[s.unit].name for s in found.strata}))
    note = f"Each class has its count, and in brackets its density {per}. A CSV file also has "
    note += "intervals, shares, area fractions and sizes." + _scope(found.strata)
    if (unseen := sum(s.unseen for s in found.strata)) and not any(s.audits for s in found.strata):
        note += f" {unseen:,} objects count as predicted, and no audit has checked that yet."
    if unlabelled := sum(s.unclassified for s in found.strata):
        note += f" Left out: {counted(unlabelled, 'object')} with no label yet."
    if len(found.strata) > MOST_STRATA:
        note += f" These are the first {MOST_STRATA} of {len(found.strata):,} rows."
    return ReportTable("By region", header, rows, note, text_columns=range(4))


def comparison(found: Comparison) -> list[ReportTable]:
    """The methods, then whatever else was measured."""
    tables = [_methods(found), _listed("MR-HCP with one thing changed", found.ablations)]
    if detections := found.detections:
        note = "Unmatched detections are false ones: they are covered by 'not an object'."
        if detections.objects:
            note += (
                f" The detector missed {detections.missed:,} of {detections.objects:,} outlined "
                "objects in images that it did not learn from. No set covers those."
            )
        parts = [detections.matched, detections.unmatched, *detections.ablations]
        tables.append(_listed("On the detector's own detections", parts, note))
    if found.shaping:
        tables.append(shaping(found.shaping))
    return tables


def breakdown(methods: Sequence[Method]) -> list[ReportTable]:
    """Each method's coverage and set size, by group and by class."""
    tables, first = [], methods[0]
    grouped = len(first.by_group) < len(first.by_class)
    for level in ("group", "class") if grouped else ("class",):
        lines = zip(*(getattr(method, f"by_{level}") for method in methods), strict=True)
        rows = [
            [line[0].name, f"{line[0].instances:,}"]
            + [f"{m.coverage:.0%} · {m.mean_size:.2f}" for m in line]
            for line in lines
            if line[0].instances
        ]
        header = [level.capitalize(), "Labels", *(method.title for method in methods)]
        tables.append(ReportTable(f"Coverage · mean size, by {level}", header, rows))
    parts = [*first.by_group, *first.by_class] if grouped else first.by_class
    title = f"{first.title} {'by group, then ' * grouped}by class"
    return [*tables, _listed(title, [part for part in parts if part.instances])]


def shaping(heads: Sequence[Composition]) -> ReportTable:
    sizes = [f"Size at risk {level}" for level in heads[0].size_by_risk]
    header = ["Head", "Coverage", *sizes, "Mixed risk", "Confusable pair", "Class gap"]
    rows = [
        [head.name, number(head.coverage, ".1%")]
        + [number(size, ".2f") for size in head.size_by_risk.values()]
        + [number(v, ".1%") for v in (head.mixed_risk_share, head.confusable_share)]
        + [number(head.coverage_gap, ".1%")]
        for head in heads
    ]
    return ReportTable("Hinge-loss heads beside cross-entropy, under split (LAC)", header, rows)


def reliability(found: Reliability) -> ReportTable:
    header = ["Class", "Trust", "F1", "Separability", "Margin", "Prior bias", "Adequacy"]
    rows = [
        [c.name, c.tier]
        + [number(value, ".2f") for value in (c.f1, c.separability, c.margin)]
        + [number(value, ".1f") for value in (c.prior_bias, c.adequacy)]
        + [c.confused_with and f"{c.confused_with} ({c.confused_share:.0%})", c.advice]
        for c in found.classes
    ]
    low, high = SEPARABILITY_CUTS
    note = (
        "Separability is how much more a class's instances resemble their own class than the "
        f"others. Trust is low under {low} and high over {high}, if its F1 bears that out. "
        "Margin is the mean lead of the right class's probability. Prior bias compares the class's "
        f"true share with its share in training. Adequacy is its training labels over {ADEQUATE}."
    )
    header += ["Mistaken for", "Advice"]
    return ReportTable("Ratings and advice", header, rows, note, text_columns=(0, 1, 7, 8))


def _methods(found: Comparison) -> ReportTable:
    rows = [
        [m.title]
        + [
            f"{number(getattr(m, key), style)} ({_span(*m.intervals[key], style)})"
            for key, (_, style) in _MEASURES.items()
        ]
        + [number(value, ".1%") for value in (m.coverage_gap, m.accepted_share, m.accepted_error)]
        for m in found.methods
    ]
    note = (
        f"{found.instances:,} held-out labels from {found.units:,} images or subjects, by which "
        f"the folds and the 95% bootstrap intervals go. Accuracy {found.accuracy:.1%}, ECE "
        f"{found.ece:.3f}, Brier score {found.brier:.3f}. The class gap is the mean distance of a "
        "class's coverage from the target. The last two columns are for a limit of "
        f"{found.max_error:.1%} wrong, in place of the coverage target."
    )
    header = ["Method", *_HEADINGS, "Class gap", "Accepted", "Wrongly"]
    return ReportTable(f"Methods at {found.methods[0].target:.1%} coverage", header, rows, note)


def _listed(title: str, parts: Sequence[Measures], note: str = "") -> ReportTable:
    rows = [
        [part.name, f"{part.instances:,}"]
        + [number(getattr(part, key), style) for key, (_, style) in _MEASURES.items()]
        for part in parts
    ]
    return ReportTable(title, ["", "Labels", *_HEADINGS], rows, note)


def _denominator(s: Stratum) -> str:
    left_out = {
        "that a person could not tell": s.unclear,
        "rejected as not an object": s.rejected,
        "with no label yet": s.unclassified,
        "on the border": s.on_border,
    }
    regions = f"{counted(s.regions, 'region')} of " if s.regions else ""
    about = "about " * bool(s.unseen and (s.unclear or s.rejected))
    others = [f"{count:,} {why}" for why, count in left_out.items() if count]
    text = f"Shares are of {s.objects:,.0f} objects in {regions}{counted(s.images, 'image')}."
    text += (f" Left out: {about}{', '.join(others)}." if others else "") + _scope([s])
    if s.not_searched:
        text += f" Not yet looked at: {s.not_searched:,} more."
    if not s.unseen:
        return text
    basis = (
        f"corrected with {counted(s.audits, 'audit')}"
        if s.audits
        else "with no audit of their own yet"
    )
    return (
        f"{text} {s.unseen:,} that nobody has seen count as predicted, {basis}. "
        "'Labelled' is the decided and the auto-accepted, as they stand."
    )


def _scope(strata: Sequence[Stratum]) -> str:
    """Whether the counts include the objects that have no outline."""
    scopes, text = {s.scope for s in strata}, ""
    if "estimated" in scopes or any(s.missed for s in strata):
        missed, doubles = sum(s.missed for s in strata), sum(s.doubles for s in strata)
        text = (
            f" By the checked windows, about {missed:,} objects with no outline are added, and "
            f"{doubles:,} second outlines taken away."
        )
    if "outlined" in scopes:
        where = "In some images, counts" if text or len(scopes) > 1 else "Counts"
        text += f" {where} hold only the outlined objects: any that were missed are not included."
    return text


def _span(low: float, high: float, style: str) -> str:
    return "none" if isnan(low) else f"{format(low, style).removesuffix('%')}–{high:{style}}"


def rounded(value: float) -> str:
    """Three digits, or all those before the point."""
    return number(value, ",.0f" if value >= 100 else ".3g")
