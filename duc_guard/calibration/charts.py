"""The figures that a guard's report and the papers' reproduction share."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from duc_guard.calibration.feature_search import Search

ACCENT, MUTED, WARNING = "#2563b0", "#a9b3c4", "#d1603d"


def panels(
    count: int = 1, width: float = 3.6, height: float = 2.7, **shared: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure((width * count, height), layout="constrained")
    axes = list(figure.subplots(1, count, squeeze=False, **shared)[0])
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def attribution_chart(contributions: Sequence[float], chosen: Sequence[int]) -> Figure:
    figure, (axes,) = panels(width=7, height=2.4)
    layers = range(1, len(contributions) + 1)
    axes.bar(layers, contributions, color=[ACCENT if layer in chosen else MUTED for layer in layers])
    axes.set(xlabel="Layer", ylabel="Logit difference", xticks=layers[:: len(layers) // 24 + 1])
    return figure


def search_chart(searches: Mapping[int, Search], threshold: float) -> Figure:
    figure, all_axes = panels(len(searches), sharey=True)
    for axes, (layer, search) in zip(all_axes, searches.items(), strict=True):
        groups = (search["scores"], ACCENT), (search["random_direction_scores"], MUTED)
        for offset, (scores, colour) in enumerate(groups):
            places = [offset + 0.7 * (rank / len(scores) - 0.5) for rank in range(len(scores))]
            axes.scatter(places, sorted(scores, reverse=True), s=10, color=colour)
        axes.axhline(threshold, color=WARNING, linewidth=1, label="ρ")
        axes.axhline(search["unsteered_score"], color="black", linewidth=1, linestyle=":", label="unsteered")
        axes.set_xticks([0, 1], ["Features", "Random directions"])
        axes.set(title=f"Layer {layer}", ylim=(-0.03, 1.03))
    all_axes[0].set_ylabel("Repeat score")
    all_axes[-1].legend(frameon=False)
    return figure


def outcome_chart(outcomes: Mapping[str, Mapping[str, Sequence[float]]]) -> Figure:
    """Benefit beside harm."""
    figure, all_axes = panels(2, width=4, height=0.9 + 0.3 * len(outcomes), sharey=True)
    sides = (
        ("ends_in_loop", "Ends in a loop", ACCENT),
        ("clean_replies_changed", "Clean replies changed", WARNING),
    )
    for axes, (name, title, colour) in zip(all_axes, sides, strict=True):
        for row, outcome in enumerate(outcomes.values()):
            value, low, high, count = outcome[name]
            if count:
                axes.plot([100 * low, 100 * high], [row, row], color=MUTED)
                axes.plot(100 * value, row, "o", color=colour)
        axes.set(title=title, xlabel="%", xlim=(-3, 103), ylim=(len(outcomes) - 0.5, -0.5))
        axes.set_yticks(range(len(outcomes)), list(outcomes))
    return figure
