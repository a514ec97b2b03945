"""Small charts as inline SVG. The style sheet gives them their colours."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from manyclass._report.markup import Content, Html, number, tag

_WIDTH, _HEIGHT = 400, 250
_LEFT, _RIGHT, _TOP, _BOTTOM = 50, 382, 28, 204


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: Sequence[tuple[float, str]]

    def share(self, value: float) -> float:
        return (value - self.low) / (self.high - self.low)


def round_step(least: float) -> float:
    """The first of 1, 2 and 5 times a power of ten that is ``least`` or more."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least * (1 - 1e-9))


def linear_axis(
    title: str,
    low: float,
    high: float,
    write: Callable[[float], str] = number,
    *,
    least_step: float = 0.0,
    is_tight: bool = False,
) -> Axis:
    """It ends on ticks, unless it is tight."""
    # Ticks any closer would be written alike.
    step = round_step(max((high - low) / 6, least_step, max(-low, high) / 100) or 1.0)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    first -= first == last
    if not is_tight:
        low, high = first * step, last * step
    ticks = [k * step for k in range(first, last + 1)]
    slack = step * 1e-6
    return Axis(
        title, low, high, [(t, write(t)) for t in ticks if low - slack <= t <= high + slack]
    )


def share_axis(title: str, low: float = 0.0, high: float = 1.0) -> Axis:
    return linear_axis(title, low, high, lambda share: f"{share:.0%}", least_step=0.01)


def log_axis(title: str, values: Sequence[float]) -> Axis:
    """Its coordinates are the values' logarithms to base 10."""
    # A value that is within about 1% of a power of ten needs no further decade.
    low, high = (
        math.floor(math.log10(min(values)) + 0.005),
        math.ceil(math.log10(max(values)) - 0.005),
    )
    high += low == high
    powers = range(low, high + 1, math.ceil((high - low) / 6))
    ticks = [(power, number(10.0**power) if -4 < power < 5 else f"1e{power}") for power in powers]
    return Axis(title, low, high, ticks)


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis

    def line(self, points: Sequence[tuple[float, float]], style: str = "curve") -> Html:
        path = " ".join(f"{self._across(x)},{self._up(y)}" for x, y in points)
        return tag("polyline", points=path, class_=style)

    def dot(self, x: float, y: float, hint: str, style: str = "dot") -> Html:
        radius = 7 if style == "chosen" else 3.5
        place = {"cx": self._across(x), "cy": self._up(y)}
        return tag("circle", tag("title", hint), r=radius, class_=style, **place)

    def bar(self, left: float, right: float, height: float, hint: str, style: str) -> Html:
        x, bottom = self._across(left), self._up(0)
        size = max(round(bottom - self._up(height), 1), 1)  # One row among many stays visible.
        width = round(self._across(right) - x - 1, 1)
        box = {"x": round(x + 0.5, 1), "y": bottom - size, "width": width, "height": size}
        return tag("rect", tag("title", hint), class_=style, **box)

    def drawn(self, description: str, *marks: Content) -> Html:
        frame = []
        for value, text in self.y.ticks:
            frame.append(self.line([(self.x.low, value), (self.x.high, value)], "grid"))
            frame.append(tag("text", text, x=_LEFT - 8, y=self._up(value) + 4, class_="end"))
        for value, text in self.x.ticks:
            x = self._across(value)
            frame.append(tag("path", d=f"M{x} {_BOTTOM}v5", class_="axis"))
            frame.append(tag("text", text, x=x, y=_BOTTOM + 19, class_="middle"))
        frame += [
            tag("path", d=f"M{_LEFT} {_BOTTOM}H{_RIGHT}", class_="axis"),
            tag("text", self.x.title, x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6, class_="middle"),
            tag("text", self.y.title, x=0, y=12),
        ]
        box = f"0 0 {_WIDTH} {_HEIGHT}"
        return tag("svg", frame, marks, viewBox=box, role="img", aria_label=description)

    def _across(self, x: float) -> float:
        return round(_LEFT + self.x.share(x) * (_RIGHT - _LEFT), 1)

    def _up(self, y: float) -> float:
        return round(_BOTTOM - self.y.share(y) * (_BOTTOM - _TOP), 1)
