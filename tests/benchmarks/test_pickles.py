"""Sound pickles are read as Python reads them, and damaged ones cannot fill the memory."""

import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from groundscore import GroundscoreError
from groundscore.benchmarks.families import binary_pickles, pickles

PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)


@given(PLAIN, st.integers(0, pickle.HIGHEST_PROTOCOL))
def test_sound_pickles_are_read(tmp_path, value, protocol):
    (tmp_path / "refs.p").write_bytes(pickle.dumps(value, protocol))
    assert pickles.read_plain_pickle(tmp_path / "refs.p") == value


def test_strings_as_python_2_writes_them(tmp_path):
    (tmp_path / "refs.p").write_bytes(
        b"(lp1\nS'raw'\np2\naU\x06ref_idq\x03aT\x05\0\0\0rightaI7\na."
    )
    assert pickles.read_plain_pickle(tmp_path / "refs.p") == ["raw", "ref_id", "right", 7]


LINES = st.one_of(
    st.tuples(st.just(b"I"), st.from_regex(rb"[-+ ]?[0-9]{0,11}L?", fullmatch=True)),
    st.tuples(st.just(b"I"), st.sampled_from([b"00", b"01", b"255", b"256", b"2147483648"])),
    st.tuples(st.sampled_from([b"V", b"S"]), st.binary(max_size=6) | st.just(b"x" * 256)),
    st.tuples(st.just(b"S"), st.from_regex(rb"""['"][a'"\\n\xe9]{0,5}['"]?""", fullmatch=True)),
    st.tuples(st.just(b"V"), st.from_regex(rb"[a'\xe9]{0,3}(\\u00e9)?", fullmatch=True)),
)


def loaded(data):
    try:
        return repr(pickle.loads(data, encoding="utf-8", errors="replace"))
    except Exception:
        return "refused"


@settings(max_examples=500)
@pytest.mark.filterwarnings("ignore:.*invalid escape")
@given(LINES.filter(lambda line: b"\n" not in line[1]), st.sampled_from([1, 255, 256, 300]))
def test_lines_mean_the_same_in_binary(line, slot):
    data = b"(l%s\np%d\nag%d\na.%s" % (b"".join(line), slot, slot, b" " * 300)
    assert loaded(binary_pickles.in_binary(data).read()) == loaded(data)


def test_plain_lines_become_binary():
    data = b"(lp0\nS'raw'\np1\naVsent\nag1\naI70000\na."
    binary = b"(lq\0\x8c\3rawq\1a\x8c\4sentah\1aJ\x70\x11\1\0a."
    assert binary_pickles.in_binary(data).read() == binary


@pytest.mark.parametrize("data", [b"\x80\x02]r\0\0\x10\0.", b"(lp1000000\n."])
def test_a_slot_beyond_the_files_size(tmp_path, data):
    assert pickle.loads(data) == []
    (tmp_path / "refs.p").write_bytes(data)
    with pytest.raises(GroundscoreError, match="damaged"):
        pickles.read_plain_pickle(tmp_path / "refs.p")


@given(PLAIN, st.integers(0, pickle.HIGHEST_PROTOCOL), st.data())
def test_a_pickle_that_is_cut_off_is_refused(tmp_path, value, protocol, data):
    whole = pickle.dumps(value, protocol)
    (tmp_path / "refs.p").write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(GroundscoreError):
        pickles.read_plain_pickle(tmp_path / "refs.p")


@given(st.sampled_from([b"T", b"X", b"B", b"r"]), st.integers(100, 2**31 - 1))
def test_a_length_beyond_the_files_size(tmp_path, opcode, length):
    (tmp_path / "refs.p").write_bytes(b"\x80\x03]" + opcode + length.to_bytes(4, "little") + b"a.")
    with pytest.raises(GroundscoreError, match="damaged"):
        pickles.read_plain_pickle(tmp_path / "refs.p")
