"""The manual's chart of quality against cost, from theme_agreement and theme_scan_speed."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from benchmarks.short_texts import QUALITY, RATES

CHART = Path(__file__).parents[1] / "docs" / "quality-and-cost.png"

# Each point's label, its system in the two tables, and whether it is ours.
_POINTS = (
    ("topicscan themes, MiniLM on the sample", "themes, MiniLM on the sample", "themes", True),
    ("topicscan themes", "themes", "themes", True),
    ("topicscan LDA", "our LDA", "our LDA", True),
    ("BERTopic, k-means", "BERTopic, k-means", "BERTopic", False),
    ("BERTopic, HDBSCAN", "BERTopic, HDBSCAN", "BERTopic", False),
    ("tomotopy", "tomotopy", "tomotopy", False),
    ("MLlib", "MLlib", "MLlib", False),
)


def draw_chart(figures: dict[str, dict[str, float]]) -> bool:
    if not figures.keys() >= {QUALITY, RATES}:
        return False
    figure = Figure((7.5, 3.6), layout="constrained")
    axes = figure.subplots()
    for label, by_quality, by_rate, is_ours in _POINTS:
        if by_quality not in figures[QUALITY]:
            continue
        point = 1e6 / figures[RATES][by_rate], figures[QUALITY][by_quality]
        colour = "#2563eb" if is_ours else "#6b7280"
        axes.scatter(*point, s=60, color=colour)
        axes.annotate(label, point, (8, 0), textcoords="offset points", va="center", color=colour)
    axes.set_xscale("log")
    axes.set_xlim(right=8 * axes.get_xlim()[1])
    axes.margins(y=0.1)
    axes.xaxis.set(major_formatter=StrMethodFormatter("{x:,.0f}"), minor_formatter=NullFormatter())
    axes.set_xlabel("Seconds to label a million short documents on two cores (log scale)")
    axes.set_ylabel("Agreement with true labels (NMI)")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(CHART, dpi=110)
    return True
