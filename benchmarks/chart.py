"""The README's chart, from the figures of scan_speed and sampler_speed."""

from pathlib import Path

from matplotlib.figure import Figure

CHART = Path(__file__).parents[1] / "docs" / "speed.png"

_PANELS = (
    "Documents labelled a second: 20 Newsgroups, K=100",
    "Seconds to learn topics as good: 20 Newsgroups, K=100",
)


def draw_chart(figures: dict[str, dict[str, float]]) -> bool:
    if not figures.keys() >= set(_PANELS):
        return False
    figure = Figure((9, 1.9), layout="constrained")
    for axes, title in zip(figure.subplots(1, len(_PANELS)), _PANELS, strict=True):
        names, values = zip(*figures[title].items(), strict=True)
        colours = ["#2563eb" if name == "topicscan" else "#9ca3af" for name in names]
        labels = [f"{value:,.0f}" if value > 100 else f"{value:.1f}" for value in values]
        axes.bar_label(axes.barh(names, values, 0.6, color=colours), labels, padding=4)
        axes.set(xticks=[], xlim=(0, 1.2 * max(values)), ylim=(2.5, -0.5))
        axes.set_title(title.replace(": ", "\n"), loc="left", fontsize=10)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(CHART, dpi=110)
    return True
