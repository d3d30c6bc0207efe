"""The kernel that parses plain tables of numbers, against `np.loadtxt`."""

import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pvcap.io import number_tables
from pvcap.io.number_tables import parse_plain_table, read_plain_table


@pytest.mark.parametrize("style", ["%d", "%.4f", "%+.9f", "%.7e", "%g", "%.14E"])
def test_short_numbers_have_numpys_bits(style):
    random = np.random.default_rng(0)
    values = random.normal(size=(500, 3)) * 10.0 ** random.integers(-4, 6, (500, 3))
    np.savetxt(file := io.BytesIO(), values, style)
    table = parse_plain_table(file.getvalue(), 500, 3)
    assert table.tobytes() == np.loadtxt(file.getvalue().splitlines()).tobytes()


@settings(max_examples=300, deadline=None)
@given(st.lists(st.text("0123456789" * 3 + ".-+eE x", min_size=1, max_size=22), max_size=2))
def test_whatever_it_accepts_numpy_reads_alike(lines):
    lines = ["1", *filter(str.strip, lines)]
    table = parse_plain_table("\n".join(lines).encode(), len(lines), 1)
    if table is not None:
        assert table.tobytes() == np.loadtxt(lines, ndmin=2).tobytes()


@pytest.mark.parametrize(
    "line",
    [
        *("1", "1 2 3", "1-2", "1.2.3 4", "1 -", "1 .", "1 2e", "1 nan", "1,2", "1 2 # a remark"),
        *("1 9007199254740993", "1 1e23", "1 18446744073709551617", "1 2\r3 4"),
    ],
)
def test_it_leaves_all_else_to_numpy(line):
    assert parse_plain_table(f"5 6\n{line}\n".encode(), 2, 2) is None


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("separator", [None, ";"])
def test_a_file_is_read_in_blocks_below_its_header(tmp_path, monkeypatch, line_end, separator):
    monkeypatch.setattr(number_tables, "_BLOCK_BYTES", 16)
    rows = [f" {row}{separator or ''}\t-{row}.5 " for row in range(30)]
    path = tmp_path / "a.txt"
    path.write_bytes(line_end.join(["\ufeffx y", *rows[:9], "", *rows[9:]]).encode())
    table = read_plain_table(path, 2, separator, num_header_lines=1)
    assert table.tolist() == [[row, -row - 0.5] for row in range(30)]
    assert read_plain_table(path, 2, ",", num_header_lines=1) is None

    monkeypatch.setattr(number_tables, "MAX_POINTS", 10)
    assert len(read_plain_table(path, 2, separator, num_header_lines=1)) == 11


def test_no_row_is_skipped_as_part_of_a_header(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"x y\r1 2\n3 4\n")
    assert read_plain_table(tmp_path / "a.txt", 2, num_header_lines=1) is None
