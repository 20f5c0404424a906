"""The error of each layer against its tolerance, as a small SVG for the card."""

import math

from hubport.hub.markdown import render
from hubport.parity.report import Report

WIDTH, HEIGHT = 640, 230
LEFT, RIGHT, TOP, BOTTOM = 56, 624, 34, 150
MOST_LABELS = 28
LONGEST_LABEL = 22


def render_plot(report: Report) -> str:
    """On a log scale. An error of exactly 0 stands on the axis."""
    measured = [
        (check.name, check.error, check.tolerance)
        for check in report.checks
        if check.error is not None and check.tolerance
    ]
    values = [value for _, *pair in measured for value in pair if value] or [1.0]
    high = math.floor(math.log10(max(values))) + 1
    low = max(high - 8, min(high - 4, math.floor(math.log10(min(values)))))

    def height(value: float) -> float:
        exponent = max(math.log10(value), low) if value else low
        return round(BOTTOM - (BOTTOM - TOP) * (exponent - low) / (high - low), 1)

    step = (RIGHT - LEFT) / max(1, len(measured))
    stride = math.ceil(len(measured) / MOST_LABELS)
    points = [
        {
            "x": round(LEFT + step * (number + 0.5), 1),
            "error": height(error),
            "tolerance": height(tolerance),
            # Counted from the end, so that the head is always named.
            "label": "" if (len(measured) - 1 - number) % stride else name[-LONGEST_LABEL:],
        }
        for number, (name, error, tolerance) in enumerate(measured)
    ]
    ticks = {f"1e{exponent}": height(10.0**exponent) for exponent in range(low, high + 1)}
    frame = {"width": WIDTH, "height": HEIGHT, "left": LEFT, "right": RIGHT, "bottom": BOTTOM}
    return render("plot.svg.jinja", points=points, ticks=ticks, step=round(step, 1), **frame) + "\n"
