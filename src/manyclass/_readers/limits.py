"""The sizes past which input is refused. Each lies far above real use; docs/data.md lists them."""

LONGEST_LINE = 2**26  # Characters; also of a quoted cell that spans lines.
LARGEST_INDEX = 2**31 - 3
MOST_COLUMNS = 200_000
MOST_SHEET_CELLS = 10**8
MOST_CLASSES = 1_000_000
MOST_LEVELS = 100  # Of a hierarchy.
MOST_WEIGHTS = 10**10  # Features x classes.

# A compressed file may unpack to this many bytes, or to this many times its size if that is more.
UNPACKED_BYTES = 500_000_000
UNPACKED_RATIO = 300
