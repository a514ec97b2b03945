"""A threshold is printed short, and is never passed off as exact when it is not."""

import pytest

from manyclass._cli.abstention import guarantee_lines, short_threshold

FACTS = {"top_k": 1, "unit": "row", "answered": 0.5, "upper": 0.02, "delta": 0.05}
FACTS |= {"rows": 60, "errors": 0, "terms": {"held_out_rows": 100}}


@pytest.mark.parametrize("power", range(-15, 1))
@pytest.mark.parametrize("digits", [0.1, 0.5, 0.123456789012345, 0.099999999])
def test_it_keeps_its_distance_from_0_and_from_1(power, digits):
    for threshold in {digits * 10.0**power, 1 - digits * 10.0**power} - {1}:
        text = short_threshold(threshold)
        value = 1 - float(text[2:]) if text.startswith("1-") else float(text)
        assert len(text) <= 9
        assert abs(value - threshold) <= 0.05 * min(threshold, 1 - threshold)
        _, rule = guarantee_lines(FACTS | {"threshold": threshold})[0]
        assert "rounded" in rule or value == threshold
