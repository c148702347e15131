"""Files as people save them give the clean file's readings, or a message that says why not."""

import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pytest

from oneread.task import InputError
from oneread.training.data import rows
from oneread.training.tabular import chunks
from oneread.training.tabular import text as text_file
from tests.support.r_tables import R_FORMS, as_r_writes
from tests.training import logs
from tests.training.logs import DATA

CLEAN = logs.recording(rows=40).drop(columns="time")
TEXT = CLEAN.to_csv(index=False)
HEADER, *LINES = TEXT.splitlines()
GERMAN = CLEAN.to_csv(index=False, sep=";", decimal=",")


def joined(*lines):
    return "\n".join(lines) + "\n"


def parquet(table):
    return table.to_parquet()


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, cells in sheets.items():
        sheet = book.create_sheet(title)
        for row in cells:
            sheet.append(row)
    book.save(buffer := io.BytesIO())
    return buffer.getvalue()


def archive():
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as zipped:
        zipped.writestr("log.csv", TEXT)
    return buffer.getvalue()


def with_cell(cell, line=5):
    lines = list(LINES)
    lines[line - 2] = ",".join([cell, *lines[line - 2].split(",")[1:]])
    return joined(HEADER, *lines)


def read(tmp_path, content, side="source", **settings):
    return logs.read(logs.write(tmp_path, {"log.dat": content}), {**DATA, **settings}, side)


SHEET = [list(CLEAN), *CLEAN.to_numpy().tolist()]
VARIANTS = {
    "tabs": TEXT.replace(",", "\t"),
    "bars": TEXT.replace(",", " | "),
    "aligned with spaces": CLEAN.to_string(index=False),
    "decimal commas": GERMAN,
    "quoted decimal commas": CLEAN.to_csv(index=False, decimal=","),
    "thousands": CLEAN.map("{:,.4f}".format).to_csv(index=False),
    "german thousands": CLEAN.map("{:_.4f}".format)
    .to_csv(index=False, sep=";")
    .translate(str.maketrans("._", ",.")),
    "exponents and signs": CLEAN.to_csv(index=False, float_format="%+.9E"),
    "unicode minus": TEXT.replace("-", "\u2212"),
    "crlf": TEXT.replace("\n", "\r\n"),
    "bare cr": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.encode("utf-16"),
    "utf-32": TEXT.encode("utf-32"),
    "code page": joined("Prüfstand 3, 20 °C", TEXT).encode("cp1252"),
    "a byte that cp1252 lacks": b"# \x81\x9d\n" + TEXT.encode(),
    "separator hint": "sep=;\n" + GERMAN,
    "title": joined("Export of current, 2024", "", "feed,high", TEXT),
    "units row": joined(HEADER, "A,N m,°C,1/min", *LINES),
    "one unit for all": joined(HEADER, "V,V,V,V", *LINES),
    "units in the names": joined("current [A],torque (Nm),temp [°C],feed", *LINES),
    "case and spaces": joined(" Current ,TORQUE,\u00a0Temp,Feed ", *LINES),
    "empty rows": joined(HEADER, "", *LINES[:9], ",,,", " ", *LINES[9:], ",,,"),
    "trailing columns": TEXT.replace("\n", ",,\n"),
    "trailing separator below the header": joined(HEADER, *(line + "," for line in LINES)),
    "header again": joined(HEADER, *LINES[:9], HEADER, *LINES[9:]),
    "comment and footer": joined(HEADER, *LINES[:9], "# 2nd pass", *LINES[9:], "End of export"),
    "total": joined(HEADER, *LINES, "Total,1,2,3"),
    "other columns and order": CLEAN.iloc[:, ::-1].assign(note='a, "b"\nc').to_csv(),
    **{form: as_r_writes(CLEAN, form) for form in R_FORMS},
    "short header above a time": as_r_writes(
        logs.recording(rows=40), "write.table(sep=tab, quote=FALSE)"
    ),
    "short header above names": joined(
        HEADER, *(f"r{n},{line}" for n, line in enumerate(LINES))
    ).replace(",", "\t"),
    "short header and an empty last column": as_r_writes(
        CLEAN.assign(note=""), "write.table(sep=',')"
    ),
    "all quoted, with a trailing separator": joined(
        HEADER, *('"' + line.replace(",", '","') + '",' for line in LINES)
    ),
    "numpy.savetxt": "# run 7\n# " + TEXT.replace(",", " "),
    "gzip": gzip.compress(TEXT.encode()),
    "parquet": parquet(CLEAN),
    "parquet of text": parquet(CLEAN.astype(str)),
    "gzipped parquet": gzip.compress(parquet(CLEAN)),
    "xlsx": workbook(About=[["A log"]], Log=[["Title"], [], *SHEET]),
    "gzipped xlsx": gzip.compress(workbook(Log=SHEET)),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_readings(tmp_path, variant, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_CELLS", 60)
    log = read(tmp_path, VARIANTS[variant])
    [session] = log.sessions
    assert (np.hstack([session.sensors, session.actions]) == CLEAN.to_numpy(np.float32)).all()
    assert log.counts["rows_read"] == 40


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("ток", "cp1251"), ("ř", "cp1250"), ("送り", "cp932"), ("f", "utf-16-be")],
)
def test_another_encoding_is_asked_for_by_name(tmp_path, name, encoding):
    content = TEXT.replace("feed", name).encode(encoding)
    with pytest.raises(InputError, match="`encoding` under `data:`"):
        read(tmp_path, content, actions=[name])
    log = read(tmp_path, content, actions=[name], encoding=encoding)
    assert log.sessions[0].actions[0, 0] == np.float32(CLEAN["feed"][0])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32", "cp1252"])
def test_the_end_of_the_sample_may_fall_anywhere(tmp_path, monkeypatch, encoding):
    content = CLEAN.rename(columns={"feed": "Öl"}).assign(note="€€").to_csv().encode(encoding)
    for size in range(200, 280, 4):
        monkeypatch.setattr(text_file, "_SAMPLE", size)
        log = read(tmp_path, content, actions=["Öl"])
        assert log.sessions[0].actions[-1, 0] == np.float32(CLEAN["feed"][39])


def test_utf8_with_a_mark_and_a_stray_byte_is_asked_for_by_name(tmp_path):
    content = TEXT.encode("utf-8-sig") + b"# \xe9\n"
    with pytest.raises(InputError, match="`encoding` under `data:`"):
        read(tmp_path, content)
    assert read(tmp_path, content, encoding="utf-8").counts["rows_read"] == 40


def test_skipped_rows_are_counted(tmp_path):
    log = read(tmp_path, joined("Title", HEADER, "A,Nm,C,mm/s", "", *LINES, "Total,1,2,3"))
    assert log.counts == {"rows_read": 40, "empty_rows": 1, "text_rows": 3}


@pytest.mark.parametrize(
    "cell", ["UNAVAILABLE", "n/a", "NaN", "-inf", "#DIV/0!", "1e99", "-9999.0", "E7"]
)
def test_a_word_is_absent_and_counted(tmp_path, cell):
    log = read(tmp_path, with_cell(cell), missing=[-9999, "e7"])
    assert np.argwhere(np.isnan(log.sessions[0].sensors)).tolist() == [[3, 0]]
    assert log.counts == {"rows_read": 40, "word_cells": 1}


@pytest.mark.parametrize("line", [2, 9])
def test_a_row_of_words_keeps_its_place_in_time(tmp_path, line):
    lines = [*LINES[: line - 2], ",".join(["UNAVAILABLE"] * 4), *LINES[line - 1 :]]
    log = read(tmp_path, joined(HEADER, *lines))
    assert np.isnan(log.sessions[0].sensors).all(1).nonzero()[0].tolist() == [line - 2]
    assert (len(log.sessions[0]), log.counts["word_cells"]) == (40, 4)


def test_a_missing_action_is_held_and_counted_but_never_invented(tmp_path):
    feed = ["", "true", "", "n/a", "False", *[2] * 35]
    log = read(tmp_path, CLEAN.assign(feed=feed))
    np.testing.assert_equal(log.sessions[0].actions[:6, 0], [np.nan, 1, 1, 1, 0, 2])
    assert log.counts == {"rows_read": 40, "missing_cells": 2, "word_cells": 1, "held_actions": 2}


@pytest.mark.parametrize(("decimal", "value"), [(",", 1234), (".", 1.234)])
def test_a_doubtful_decimal_mark_is_asked_for(tmp_path, decimal, value):
    text = joined(HEADER.replace(",", ";"), *["1;1.234;3;4"] * 20)
    with pytest.raises(InputError, match=r"log.dat, line 2, column 'torque': '1.234' .* `decimal"):
        read(tmp_path, text)
    assert read(tmp_path, text, decimal=decimal).sessions[0].sensors[0, 1] == np.float32(value)


FAULTS = {
    "empty": (b"", "the file is empty"),
    "blank": (" \n\n", "the file is empty"),
    "header only": (HEADER, "a header but no rows"),
    "binary": (np.random.default_rng(0).bytes(4000), "a binary file"),
    "cut text": (TEXT[: TEXT.rindex(",") - 3], "line 41: .*truncated"),
    "cut gzip": (gzip.compress(TEXT.encode())[:-30], "truncated"),
    "cut parquet": (parquet(CLEAN)[:-30], "truncated"),
    "cut xlsx": (workbook(Log=SHEET)[:-300], "truncated"),
    "zip": (archive(), "an archive"),
    "open quote": (with_cell('"5.1'), "line 5: .*quote is never closed"),
    "open quote near the end": (with_cell('"5.1', 39), "line 39"),
    "extra cell": (with_cell("5,1"), "line 5: 5 cells under a header of 4"),
    "a last cell without a heading": (
        joined(f"sample,{HEADER}", *(f"{n},{line},OK" for n, line in enumerate(LINES, 1))).replace(
            ",", "\t"
        ),
        "line 2: 6 cells under a header of 5.*row names",
    ),
    "unit in a cell": (with_cell("5.1 A"), "line 5, column 'current': '5.1 A' is not a number"),
    "two decimal marks": (with_cell('"5,1"'), "line 5, column 'current': .*`decimal`"),
    "bad cell in a sheet": (workbook(Log=[[], [], *SHEET, ["1x", 1, 1, 1]]), "line 44, column"),
    "misspelt": (TEXT.replace("torque", "torqeu"), "no column 'torque'. Did you mean 'torqeu'"),
    "no header": (joined(*LINES), "no column 'current', 'torque', 'temp', 'feed'.*`columns`"),
    "name twice": (CLEAN.assign(x=1).to_csv().replace("x", "temp"), "columns 4 and 6 share"),
    "two sheets": (workbook(A=SHEET, B=SHEET), "'A' and 'B' .*`sheet`"),
    "stray cell": (workbook(Log=[*SHEET, *[[]] * 3000, {"XFD": 1}]), "limit of 30,000,000 cells"),
    "wide": (joined(HEADER + ",x" * 10_000, *LINES), "10,004 columns are over the limit"),
    "one long line": (joined(HEADER, "1," * 600_000), "over the limit of 1,000,000 characters"),
    "too short": (joined(HEADER, *LINES[:5]), "no usable session; one needs at least 12 steps"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_with_its_file(tmp_path, fault):
    content, message = FAULTS[fault]
    with pytest.raises(InputError, match=f"^log.dat.*{message}"):
        read(tmp_path, content)


@pytest.mark.parametrize("separator", ",; ")
def test_a_file_without_a_header_is_read_under_the_given_names(tmp_path, separator):
    log = read(tmp_path, joined(*LINES).replace(",", separator), columns=list(CLEAN))
    assert (log.sessions[0].sensors == CLEAN[DATA["sensors"]].to_numpy(np.float32)).all()


def test_a_file_that_has_the_given_names_keeps_its_own_order(tmp_path):
    log = read(tmp_path, CLEAN.iloc[:, ::-1], columns=list(CLEAN))
    assert (log.sessions[0].sensors == CLEAN[DATA["sensors"]].to_numpy(np.float32)).all()


def test_a_sheet_can_be_chosen(tmp_path):
    assert len(read(tmp_path, workbook(A=SHEET, B=SHEET[:21]), sheet="B").sessions[0]) == 20


def test_too_many_readings_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MAX_CELLS", 159)
    with pytest.raises(InputError, match="limit of 159 readings"):
        read(tmp_path, TEXT)


@pytest.mark.parametrize(
    "content",
    [
        with_cell("7777 A"),
        joined(*["current7777,1,2,3"] * 20),
        joined(HEADER.replace(",", ";"), *["7,777;1;3;4"] * 20),
    ],
)
def test_an_error_about_the_target_shows_no_value(tmp_path, content):
    with pytest.raises(InputError, match=r"7,?777"):
        read(tmp_path, content)
    with pytest.raises(InputError, match=r"^log\.dat") as caught:
        read(tmp_path, content, side="target")
    assert "777" not in str(caught.value)


def test_a_second_read_comes_from_the_cache_until_something_changes(tmp_path, monkeypatch):
    folder, cache = logs.write(tmp_path / "data", [CLEAN]), tmp_path / "cache"
    parses = []
    read_chunks = rows.read_chunks
    monkeypatch.setattr(rows, "read_chunks", lambda *a: parses.append(a) or read_chunks(*a))

    def readings(**settings):
        log = logs.read(folder, {**DATA, **settings}, cache=cache)
        [session] = log.sessions
        return log.counts, session.name, session.digests, session.sensors.tolist()

    first = readings()
    assert (readings(split={"seed": 3}), len(parses)) == (first, 1)
    [entry] = cache.glob("*.npz")
    entry.write_bytes(entry.read_bytes()[:-40])
    assert (readings(), len(parses)) == (first, 2)
    assert readings(scale={"temp": 2}) != first
    logs.write(folder, [CLEAN[::-1]])
    assert readings() != first
    assert not list(cache.glob("*.tmp"))
