"""Numbers, dates and times as people write them, in training and in a model's new data."""

import re
import shlex
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest

import manyclass
from manyclass import DataFile, InputError
from manyclass._features.kinds import Roles
from manyclass._features.table import TableEncoder
from manyclass._readers import dates, delimited, notation
from manyclass._readers.batch import join
from manyclass._readers.sources import read_batches

RANDOM = np.random.default_rng(0)
AMOUNTS = RANDOM.integers(100, 9_000_000, 40) / 100
MINUTES = RANDOM.integers(0, 700 * 1440, 40).tolist()
MOMENTS = [datetime(2023, 1, 1) + timedelta(minutes=minutes) for minutes in MINUTES]
GERMAN = str.maketrans(",.", ".,")


@pytest.fixture
def table(write):
    def table(*columns, name="data.csv", **settings):
        rows = zip(*columns, strict=True)
        lines = [";".join("bcd"[: len(columns)]), *(";".join(map(str, row)) for row in rows)]
        text = "".join(f"{line};{'x' if k else 'a'}\n" for k, line in enumerate(lines))
        return DataFile(write(text, name), separator=";", header=True, **settings)

    return table


def fitted(data, **roles):
    return TableEncoder.fit(join(read_batches(data)), Roles(**roles), 2)


def values(encoder, data, place=0):
    parts = [encoder.cells_of(batch)[place] for batch in read_batches(data)]
    return np.concatenate(list(parts))


def serial(moment):
    return (moment - datetime(1899, 12, 30)) / timedelta(days=1)


def advised(warning):
    """The first flag that names a column, as ``Roles`` takes it."""
    flag, name = shlex.split(re.search(r"--\w+ '.*?'", str(warning.message))[0])
    return {flag[2:]: name}


@pytest.mark.parametrize(
    "form",
    [
        "{:.2f}ms",
        "{:.2f}kg",
        "{:,.2f} km/h",
        "R${:.2f}",
        "US$ {:,.2f}",
        "USD {:.2f}",
        "{:,.2f} CHF",
        "Rs. {:,.2f}",
        "{:.2f} zł",
        "{:.2f}円",
        "₩{:,.2f}",
        " $ {:,.2f} ",
        "{:.2f} years old",
        "{:.2f}m²",
        "{:,.2f} sq ft",
        "pH {:.2f}",
        "{:.2f} mg/dL",
        "{:.2f}°C",
        "${:,.2f}/hr",
        "{:.2f} Kč",
    ],
)
@pytest.mark.parametrize("is_german", [False, True])
def test_a_number_is_read_whatever_it_wears(form, is_german, table):
    def spelled(amount):
        digits = format(amount, re.search(r"\{:(.*)\}", form)[1])
        return re.sub(r"\{.*\}", digits.translate(GERMAN) if is_german else digits, form)

    data = table(list(map(spelled, AMOUNTS)))
    np.testing.assert_array_equal(values(fitted(data), data), AMOUNTS)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5kg", "2 KG", "500 g", "3kg"], [1.5, 2, 0.5, 3]),
        (["12ms", "30ms", "1.2s", "500μs"], [12, 30, 1200, 0.5]),
        (["2 years", "1 year", "6 months", "3 years"], [2, 1, 0.5, 3]),
        (["950", "1.2k", "3M", "7"], [950, 1200, 3e6, 7]),
        (["$1.2M", "$500K", "$20"], [1.2e6, 5e5, 20]),
        ([" $ 1,234.50 ", " $ -   ", " $ (20.00)", "($3.00)"], [1234.5, 0, -20, -3]),
        (["12,50 €", " -   € ", "12,- €"], [12.5, 0, 12]),
        (["1st", "2nd", "23rd", "11th"], [1, 2, 23, 11]),
        (["1.234.567", "72.500", "950"], [1234567, 72500, 950]),
        (["06:00", "18:00:00", "12:00 AM", "9 pm", "12:00 p.m."], [0.25, 0.75, 0, 0.875, 0.5]),
        (
            ["1 days 06:00:00", "1 day, 0:00:00", "36:00:00", "PT6H", "1h 30m"],
            [1.25, 1, 1.5, 0.25, 1 / 16],
        ),
        (["59:30", "1:02:03", "3:45"], np.array([3570, 3723, 225]) / 86400),
        (["1:02.5", "59.5", "2:00.0"], np.array([62.5, 59.5, 120]) / 86400),
        (["2024-01", "Feb 2024", "03/2024"], [45292, 45323, 45352]),
        (["2. März 2024", "2 mars 2024", "2 de marzo de 2024", "2024年3月2日"], [45353] * 4),
        (["31/12/99", "01/01/00"], [36525, 36526]),
        (["99/12/31", "00/01/01"], [36525, 36526]),
        (["01.13.2024", "01.02.2024"], [45304, 45293]),
    ],
)
def test_mixed_spellings_share_one_scale(cells, expected, table):
    np.testing.assert_allclose(values(fitted(table(cells)), table(cells)), expected, rtol=1e-12)


@pytest.mark.parametrize(
    "form",
    [
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y",
        "%Y-%m-%d %H:%M:%S UTC",
        "%m/%d/%y",
        "%d.%m.%y",
        "%d/%m/%y %H:%M",
        "%Y-%m-%d %H:%M:%S+00",
        "%A, %B %d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        "%a %b %d %H:%M:%S +0000 %Y",
        "%d/%b/%Y:%H:%M:%S +0000",
        "%d%b%Y",
        "%Y%m%dT%H%M%SZ",
        "%b %d, %Y at %I:%M%p",
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y, %H:%M:%S",
        "%Y-%m-%d %H:%M:%S,%f",
        "%H:%M:%S",
        "%I:%M %p",
    ],
)
def test_dates_and_times_agree_with_strptime(form, table):
    cells = [moment.strftime(form) for moment in MOMENTS]
    expected = np.array([serial(datetime.strptime(cell, form)) for cell in cells])
    expected = expected if "%d" in form else expected % 1
    encoder = fitted(table(cells))
    np.testing.assert_allclose(values(encoder, table(cells)), expected, rtol=0, atol=1e-9)
    unit = encoder.columns[0].unit
    singly = [notation.read_cell(cell, notation.Marks(), unit).value for cell in cells]
    np.testing.assert_allclose(singly, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("zone", "hours"),
    [("+05:30", 5.5), ("-08", -8), (" EST", -5), (" GMT+2", 2), (" +0100 CET", 1)],
)
def test_a_zone_is_taken_off(zone, hours, table):
    moment = datetime(2024, 1, 7, 22, 56, tzinfo=timezone(timedelta(hours=hours)))
    data = table([f"2024-01-07 22:56:00{zone}"])
    expected = serial(moment.astimezone(UTC).replace(tzinfo=None))
    assert values(fitted(data), data) == pytest.approx([expected], abs=1e-9)


@pytest.mark.parametrize(
    ("order", "form"), [("dmy", "%d/%m/%y"), ("mdy", "%m-%d-%y"), ("ymd", "%y/%m/%d")]
)
def test_an_unclear_order_is_asked_for_and_then_remembered(order, form, table):
    days = [datetime(2024, 1 + k % 12, 1 + k % (28 if order == "ymd" else 11)) for k in range(40)]
    cells = [day.strftime(form) for day in days]
    with pytest.warns(UserWarning, match="none shows the order.*--date-order.*read as text"):
        assert "text column" in fitted(table(cells)).describe()
    encoder = fitted(table(cells, date_order=order))
    assert values(encoder, table(cells)).tolist() == list(map(serial, days))
    assert values(encoder, table(cells[13:14])).tolist() == [serial(days[13])]


def test_new_dates_follow_the_model_unless_they_show_otherwise(table):
    encoder = fitted(table(["13/01/2024", "02/01/2024"]))
    assert values(encoder, table(["01/02/2024"])).tolist() == [45323]
    with pytest.warns(UserWarning, match="line 2.*month first.*--date-order"):
        assert values(encoder, table(["01/02/2024", "01/13/2024"])).tolist() == [45293, 45304]
    assert values(encoder, table(["01/02/2024"], date_order="mdy")).tolist() == [45293]


@pytest.fixture
def row_by_row(monkeypatch):
    def lines(file, *_, blocks=delimited.text_blocks):
        for block in blocks(file):
            yield from (type(block)(number, text + "\n") for number, text in block.lines())

    monkeypatch.setattr(delimited, "text_blocks", lines)
    monkeypatch.setattr(delimited, "_CHARACTERS_A_COLUMN", 0)


def test_one_file_is_read_in_one_order_whatever_its_batches(table, row_by_row):
    encoder = fitted(table(["13/01/2024", "02/01/2024"]))
    assert values(encoder, table(["01/13/2024", "01/02/2024"])).tolist() == [45304, 45293]
    late = ["01/02/2024", "01/13/2024"]
    with pytest.raises(InputError, match=r"line 3.*--date-order"):
        values(encoder, table(late))
    assert values(encoder, table(late, date_order="mdy")).tolist() == [45293, 45304]


def test_a_saved_model_reads_marks_as_its_file_had_them(write, tmp_path):
    rows = [f"{age};{20_000 + 1500.5 * age:,.2f}".translate(GERMAN) for age in range(40)]
    text = "age;income;label\n" + "".join(f"{row};{'ab'[k > 19]}\n" for k, row in enumerate(rows))
    manyclass.save(manyclass.train(write(text), C=10, number="age"), tmp_path / "m.model")
    model = manyclass.load(tmp_path / "m.model")
    expected = model.predict_proba({"age": [40], "income": [72_500]})
    for data in (
        write("age;income\n40;72.500\n", "new.csv"),
        write("age,income\n40,72500.0\n", "plain.csv"),
        {"age": ["40"], "income": ["72.500"]},
    ):
        np.testing.assert_array_equal(model.predict_proba(data), expected)


def test_new_numbers_follow_the_model_unless_they_show_otherwise(table, write):
    german, english = fitted(table(["1.234,5"], ["2,5"])), fitted(table(["1,234.5"], ["2.5"]))
    assert values(german, table(["1,234", "1.234"], [1, 2])).tolist() == [1.234, 1234]
    assert values(english, table(["1,234", "1.234"], [1, 2])).tolist() == [1234, 1.234]
    assert values(german, table(["1.234"], [1], decimal=".")).tolist() == [1.234]
    assert values(german, write('{"b": 1.234, "c": 2, "a": "x"}\n')).tolist() == [1.234]
    for columns in ((["1.234", "2.5"], [1, 2]), (["1.234", "2"], [1.5, 2])):
        with pytest.warns(UserWarning, match=r"line 2: 'b' has '1.234'.*a decimal one.*--decimal"):
            assert values(german, table(*columns))[0] == 1.234


def test_each_column_keeps_its_own_marks(table):
    encoder = fitted(table(["1.234,5", "2,5"], ["1,234.5", "2.5"]))
    assert values(encoder, table(["72.500"], ["2.5"])).tolist() == [72_500]
    assert values(encoder, table(["1.000,5"], ["72.500"]), 1).tolist() == [72.5]


def test_a_change_of_marks_between_batches_is_told(table, row_by_row, write):
    encoder = fitted({"b": [1.5, 2.5]})
    with pytest.warns(UserWarning, match="line 1202.*differs from earlier rows"):
        values(encoder, table(["72.500"] * 1200 + ["1.234,5"]))


def test_points_that_may_group_thousands_are_questioned(table):
    cells = ["950", *(f"{k}.500" for k in range(70, 76))]
    with pytest.warns(UserWarning, match="could group thousands.*--decimal"):
        fitted(table(cells))
    assert values(fitted(table(cells, decimal=",")), table(cells))[1] == 70_500


def test_limits_and_words_for_no_result_are_read_with_a_warning(table):
    data = table(["<0.1", "n.d.", "> 500", "ND", *AMOUNTS])
    with pytest.warns(UserWarning, match=r"'<0.1', 'n.d.'.*read as 5") as caught:
        encoder = fitted(data)
    np.testing.assert_array_equal(values(encoder, data), [0.1, np.nan, 500, np.nan, *AMOUNTS])
    assert fitted(data, **advised(caught[0])) == encoder


@pytest.mark.parametrize("usual", [AMOUNTS, [moment.date() for moment in MOMENTS]])
def test_numbers_among_many_words_are_told_of_and_the_flag_works(usual, table):
    data = table([*["ask", "soon", "see note", "too low"] * 4, *usual])
    with pytest.warns(UserWarning, match="but also cells such as 'ask'.*read as text") as caught:
        fitted(data)
    assert "text column" in fitted(data, text="b").describe()
    with pytest.warns(UserWarning, match="line 2: 'b' has 16 cells such as 'ask'.*missing"):
        read = values(fitted(data, **advised(caught[0])), data)
    assert np.isnan(read).tolist() == [True] * 16 + [False] * 40


@pytest.mark.parametrize("usual", [AMOUNTS, [moment.date() for moment in MOMENTS]])
@pytest.mark.parametrize("words", [["ask", "soon", "see note"], ["#DIV/0!"] * 3, ["pending"] * 9])
def test_words_that_are_a_habit_among_numbers_are_missing_and_counted(words, usual, table):
    data = table([*words, *usual])
    with pytest.warns(UserWarning, match=f"line 2: 'b' has {len(words)} cells such as.*missing"):
        read = values(fitted(data), data)
    clean = values(fitted(table(usual)), table(usual))
    np.testing.assert_array_equal(read, [np.nan] * len(words) + list(clean))


def test_numbers_that_one_word_outnumbers_are_told_of(table):
    with pytest.warns(UserWarning, match="holds numbers.*'not measured'.*read as a category"):
        fitted(table([*["not measured"] * 160, *AMOUNTS]))


@pytest.mark.parametrize("cell", [20240131, 1706659200, 1706659200000, "1706659200000"])
def test_a_number_too_large_for_days_is_no_date(cell):
    encoder = fitted({"b": MOMENTS})
    assert values(encoder, {"b": [45322]}).tolist() == [45322]
    with pytest.raises(InputError, match="Write a date as 2024-01-31"):
        values(encoder, {"b": [cell]})


def test_a_known_unit_makes_numbers_of_few_values():
    encoder = fitted({"b": ["4GB", "8GB", "16GB"] * 10})
    assert values(encoder, {"b": ["64GB", "512 MB"]}).tolist() == pytest.approx([64, 0.512])


@pytest.mark.parametrize(
    ("name", "cells"),
    [("id", range(40)), ("n", range(40)), ("code", [f"TCK-{k}" for k in range(40)])],
)
def test_an_identifier_is_told_of_and_the_flags_work(name, cells):
    data = {name: list(cells), "x": AMOUNTS}
    with pytest.warns(UserWarning, match="seems to be an identifier") as caught:
        assert fitted(data).identifiers == [name]
    assert [column.name for column in fitted(data, **advised(caught[0])).columns] == [name, "x"]
    assert fitted(data, identifier=name).identifiers == [name]


@pytest.mark.parametrize("name", ["rank", "World Rank", "finishPosition", "year"])
def test_a_rank_is_a_number(name):
    assert "2 numeric" in fitted({name: RANDOM.permutation(40), "x": AMOUNTS}).describe()


@pytest.mark.parametrize(
    "cells",
    [
        ["3G", "4G", "5G"],
        ["1st", "2nd", "3rd"],
        ["0", "1", "2", "3+"],
        ["<=50K", ">50K"],
        ["<18", "18-25", "26-40", ">40"],
        ["1", "2", "unknown"],
        ["Room 1", "Room 2"],
        ["Junior 2023", "Market 2024"],
        [f"{row}{seat}" for row in range(1, 9) for seat in "ABCK"],
    ],
)
def test_names_with_digits_stay_categories(cells):
    assert "1 category" in fitted({"b": cells * 10}).describe()


def test_an_unknown_notation_is_told_of():
    with pytest.warns(UserWarning, match="'120 / 80'.*If they are numbers.*read as text"):
        fitted({"b": [f"{120 + k} / 80" for k in range(30)]})


@pytest.mark.parametrize("form", ["${} per night", "4.{} out of 5", "Jul-{}", "2024-W{}", "5'{}"])
@pytest.mark.parametrize("n_repeats", [1, 5])
def test_measures_and_periods_that_are_not_read_are_told_of(form, n_repeats):
    with pytest.warns(UserWarning, match="If they are numbers or dates"):
        fitted({"b": [form.format(10 + k) for k in range(15)] * n_repeats})


def test_no_pattern_needs_the_regular_expressions_of_a_late_python():
    patterns = [v for module in (dates, notation) for v in vars(module).values()]
    texts = [p.pattern for p in [*patterns, *dates._DAYS] if isinstance(p, re.Pattern)]
    assert len(texts) > 15
    assert not [text for text in texts if re.search(r"(?<!\\)[*+?}]\+|\(\?>", text)]
