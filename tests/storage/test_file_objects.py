"""Model files in binary file objects."""

import gzip
import io

import pytest
from numpy.testing import assert_array_equal

import fastnb

X = [[1, 0], [1, 2], [2, 3], [0, 0]]


class ShortWriter(io.RawIOBase):
    """An unbuffered, unseekable stream that takes seven bytes a call."""

    data = b""

    def write(self, data):
        self.data += bytes(data[:7])
        return len(data[:7])


@pytest.fixture
def model():
    return fastnb.MultinomialNB().fit(X, [0, 0, 1, 1])


def test_a_file_object_gets_the_bytes_of_a_path_and_stays_open(model, tmp_path):
    buffer, writer = io.BytesIO(), ShortWriter()
    for target in (buffer, writer, tmp_path / "model.fnb"):
        fastnb.save(model, target)
    assert buffer.getvalue() == writer.data == (tmp_path / "model.fnb").read_bytes()
    assert not writer.closed


@pytest.mark.parametrize("load", [fastnb.load, fastnb.Predictor.load])
def test_loading_starts_at_the_current_position(model, load, tmp_path):
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        file.write(b"header")
        fastnb.save(model, file)
    with gzip.open(tmp_path / "model.gz") as file:
        file.read(6)
        assert_array_equal(load(file).predict_proba(X), model.predict_proba(X))
        assert not file.closed


def test_text_files_and_truncated_contents_raise(model):
    for call in (fastnb.load, lambda file: fastnb.save(model, file)):
        with pytest.raises(TypeError, match="binary file object, not StringIO"):
            call(io.StringIO())
    fastnb.save(model, buffer := io.BytesIO())
    with pytest.raises(ValueError, match="The file object is truncated"):
        fastnb.load(io.BytesIO(buffer.getvalue()[:-1]))
