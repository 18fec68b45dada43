import hypothesis
import hypothesis.strategies as st

from jobkit.store import logs


@hypothesis.given(st.lists(st.sampled_from([b"\n", b"a", b"b" * 50_000]), max_size=12), st.data())
def test_the_last_lines_are_those_of_the_whole_range(tmp_path_factory, pieces, data):
    text, path = b"".join(pieces), tmp_path_factory.getbasetemp() / "log"
    path.write_bytes(text)
    start = data.draw(st.integers(0, len(text)))
    stop = data.draw(st.none() | st.integers(start, len(text)))
    count = data.draw(st.integers(0, 5))
    lines = text[start:stop].splitlines(keepends=True)
    found = logs.start_of_last_lines(str(path), start, stop, count)
    assert text[found:stop] == b"".join(lines[max(0, len(lines) - count) :])
