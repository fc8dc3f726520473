"""The papers' figures, drawn from our results."""

from matplotlib.figure import Figure

from duc_guard.calibration.charts import ACCENT, MUTED, WARNING, panels
from duc_guard.evaluation.papers import published
from duc_guard.evaluation.papers.copying import Copying
from duc_guard.evaluation.papers.metrics import STARTS, MetricStudy
from duc_guard.evaluation.papers.threshold import ThresholdStudy


def metric_curves(study: MetricStudy, group: int) -> Figure:
    families = ("rate", "entropy", "Self-BLEU")
    figure, all_axes = panels(len(families), height=2.4, sharey=True)
    for axes, family in zip(all_axes, families, strict=True):
        for name, separation in study["metrics"].items():
            if name.endswith(family):
                (line,) = axes.plot(STARTS, separation["curves"][str(group)], label=name.split()[0])
                axes.axhline(separation["original"], color=line.get_color(), linestyle=":", linewidth=1)
        title = family if family == "Self-BLEU" else f"n-gram {family}"
        axes.set(title=f"{title}, M = {group}", xlabel="N", ylim=(-0.03, 1.03))
    all_axes[1].legend(frameon=False, fontsize="small")
    return figure


def threshold_curves(study: ThresholdStudy) -> Figure:
    figure, (axes,) = panels(width=6)
    points = study["points"]
    thresholds = [point["threshold"] for point in points]
    for label, estimates, colour in (
        ("repeating texts", [point["caught"] for point in points], ACCENT),
        ("other texts", [point["false_alarms"] for point in points], WARNING),
    ):
        values, lows, highs, counts = zip(*estimates, strict=True)
        axes.plot(thresholds, values, color=colour, label=f"{counts[0]} {label}")
        axes.fill_between(thresholds, lows, highs, color=colour, alpha=0.2, linewidth=0)
    axes.axvline(published.THRESHOLD, color=MUTED, label="the paper's ρ")
    axes.set(xlabel="ρ", ylabel="Share that reach ρ")
    axes.legend(frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    return figure


def heat_maps(found: Copying) -> Figure:
    layers, ranks = found["layers"], found["ranks"]
    figure, all_axes = panels(
        len(found["maps"]), 1 + 0.45 * len(ranks), 1.3 + 0.25 * len(layers), sharey=True
    )
    top = max(0.1, *(max(row) for each in found["maps"].values() for row in each["cells"]))
    for axes, (name, each) in zip(all_axes, found["maps"].items(), strict=True):
        axes.imshow(each["cells"], cmap="Blues", vmin=0, vmax=top, aspect="auto", origin="lower")
        for row, cells in enumerate(each["cells"]):
            for column, cell in enumerate(cells):
                colour = "white" if cell > 0.6 * top else "black"
                axes.text(column, row, f"{100 * cell:.0f}", ha="center", va="center", size=8, color=colour)
        axes.set(title=f"{name}\n{each['baseline']:.0%} with no swap", xlabel="Rank")
        axes.set_xticks(range(len(ranks)), map(str, ranks))
        axes.set_yticks(range(len(layers)), map(str, layers))
    all_axes[0].set_ylabel("Layer")
    return figure
