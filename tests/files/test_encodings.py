"""Bytes become the text that was saved, wherever they come from and however many there are."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zipfile

import pytest

from natfit.files import Hints, Roles, limits, open_table, read_examples

PLAIN = "y,x\n" + f"a,{'plain' * 200}\nb,other\n" * 2000


@pytest.mark.parametrize("word", ["Créteil", "Москва", "東京", "🙂"])
@pytest.mark.parametrize("start", ["y,x\na,u\n", "y,x\na,é\n", "y,x\na,\x1b\n"], ids=range(3))
def test_utf8_is_utf8_wherever_the_detector_stops(read, monkeypatch, start, word):
    content = f"{start}b,{word}\na,{word}\n".encode()
    for stop in range(len(start.encode()) - 1, len(start.encode()) + 7):
        monkeypatch.setattr(limits, "DETECTED_BYTES", stop)
        assert read(content).features["x"].to_list()[1:] == [word, word]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"])
@pytest.mark.parametrize("end", ["\n", ""])
def test_the_only_accent_may_be_the_last_letter(read, encoding, end):
    assert read(f"{PLAIN}a,café{end}".encode(encoding)).features["x"][-1] == "café"


def test_windows_1252_past_what_the_detector_saw_is_refused_not_garbled(read, monkeypatch):
    monkeypatch.setattr(limits, "DETECTED_BYTES", 100)
    content = f"{PLAIN}a,café\n".encode("cp1252")
    with pytest.raises(ValueError, match="--encoding"):
        read(content)
    assert read(content, Hints(encoding="cp1252")).features["x"][-1] == "café"


@pytest.mark.parametrize("name", ["BMI", "MZ", "ID3 tag", "BZh", "<meta charset=windows-1252>"])
def test_a_first_name_may_look_like_the_mark_of_another_format(read, name):
    examples = read(f"{name},y\né,a\nü,b\n")
    assert examples.features.to_dict(as_series=False) == {name: ["é", "ü"]}


def test_another_encoding_can_be_named(read):
    content = "x,y\nМосква,a\nКиев,b\n".encode("cp1251")
    assert read(content, Hints(encoding="cp1251")).features["x"].to_list() == ["Москва", "Киев"]
    with pytest.raises(ValueError, match=r"not utf-8 text.*--encoding"):
        read(content, Hints(encoding="utf-8"))


def zipped(content):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.mkdir("export")
        archive.writestr("export/table.csv", content)
        archive.writestr("__MACOSX/export/._table.csv", bytes(9))
    return packed.getvalue()


@pytest.mark.parametrize("pack", [gzip.compress, bz2.compress, lzma.compress, zipped])
def test_a_compressed_file_is_unpacked_whole_or_refused(read, pack):
    packed = pack(b"x,y\n1.5,a\n2.5,b\n")
    assert read(packed).features["x"].to_list() == [1.5, 2.5]
    with pytest.raises(ValueError, match="damaged"):
        read(packed[:-12])


def test_a_pipe_that_claims_to_be_seekable(monkeypatch):
    class WindowsPipe(io.FileIO):
        def seekable(self):
            return True

        def seek(self, *_):
            return 0

        tell = seek

    reading, writing = os.pipe()
    os.write(writing, b"x,y\n1.5,a\n2.5,b\n")
    os.close(writing)
    with io.TextIOWrapper(WindowsPipe(reading)) as pipe:
        monkeypatch.setattr(sys, "stdin", pipe)
        with open_table("-", ["y"], Hints()) as table:
            assert read_examples(table, Roles("y")).features["x"].to_list() == [1.5, 2.5]
