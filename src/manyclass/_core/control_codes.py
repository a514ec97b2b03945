"""Keeping a user's text from steering the terminal that shows it."""

import re

# C0, DEL and C1, then the marks that reorder the text around them.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    """With each control character spelled as JSON would, so a line of JSON stays one."""
    return _CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", text)
