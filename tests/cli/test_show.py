import base64
import html
import io
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfrio
from support import corpus, hostile
from support.command import in_process, refusal, report
from support.pictures import claiming, encoded, photo
from tfrio._reading import looking


def shown(*arguments):
    in_process("show", *arguments, "--overwrite")
    return Path("tfrio.html").read_text()


def words(page):
    text = re.sub(r"(?s)<style>.*?</style>|<[^>]*>", " ", page)
    return " ".join(html.unescape(text).split())


def thumbnails(page):
    found = re.findall(r'src="data:image/jpeg;base64,([^"]*)"', page)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data in found]


def written(rows, path="data", **options):
    with tfrio.ExampleWriter(path, **options) as writer:
        for row in rows:
            writer.write(*row) if isinstance(row, tuple) else writer.write(row)
    return writer.paths


def test_keys_have_types_shapes_missing_counts_and_figures():
    rows = [
        {"n": i, "x": [np.nan, *[0.5] * i], "city": "Oslo" if i % 4 else None} for i in range(8)
    ]
    page = shown(*written(rows))
    assert "8 records. Keys" in words(page)
    assert 'city text [1] 2 4 B 4 B 4 B "Oslo" 100.0%' in words(page)
    assert "n int64 [1] 0 0 3.5 7" in words(page)
    assert "x float [1\N{EN DASH}8] 0 0.5 0.5 0.5 8 NaN or infinite" in words(page)
    assert re.findall(r"v-(\d+)h", page) == ["20"] * 8
    pasted = {"tfrio": tfrio, "np": np}
    exec(html.unescape(re.search(r"(?s)<pre>(.*)</pre>", page)[1]), pasted)
    assert pasted["features"] == tfrio.infer_features("data")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "GIF", "BMP", "WEBP"])
def test_every_format_has_thumbnails_that_keep_its_proportions(kind):
    page = shown(*written([{"picture": encoded(Image.new("RGB", (640, 320), "red"), kind)}]))
    (pixels,) = thumbnails(page)
    assert pixels.shape == (64, 128, 3) and np.abs(pixels - [255, 0, 0]).max() < 8
    assert "picture image" in words(page) and "320\N{MULTIPLICATION SIGN}640" in words(page)


@pytest.mark.parametrize("as_feature_list", [False, True])
def test_an_episode_is_a_strip_from_its_first_frame_to_its_last(as_feature_list):
    frames = {"camera": [encoded(Image.new("L", (16, 16), step)) for step in range(141)]}
    page = shown(*written([({}, frames) if as_feature_list else frames]))
    assert [pixels[0, 0, 0] for pixels in thumbnails(page)] == list(range(0, 141, 20))


def test_bad_images_are_named_and_the_rest_is_shown():
    page = shown(*written([{"i": [photo(), photo()[:-60], claiming(photo(), 65000, 65000), b"x"]}]))
    assert len(thumbnails(page)) == 1 and words(page).count("does not decode") == 3


def test_other_payloads_and_keys_of_two_kinds():
    with tfrio.RecordWriter("data") as writer:
        writer.write_batch([photo(), *(tfrio.serialize_example({"k": v}) for v in (1, "one"))])
    page = shown("data")
    assert "Not Examples: 1 record." in words(page) and len(thumbnails(page)) == 1
    assert "k int64 or bytes" in words(page) and "no one spec fits" in words(page)


def test_records_are_chosen_by_number(shards):
    assert re.findall(r"Record (\d+) id (\d+)", words(shown("data", "--records", "99,1-2"))) == [
        ("99", "98"),
        ("1", "3"),
        ("2", "6"),
    ]
    assert "no record 100: the data has 100" in refusal(
        "show", "data", "--records=100", "-oa", status=2
    )
    for numbers in "0-99999999999", "3-1", "x":
        in_process("show", "data", "--records", numbers, "-oa", status=2)
    assert not os.path.exists("a")


def test_nothing_is_replaced_unasked(shards):
    assert report("show", "data") == {"path": "tfrio.html", "bytes": os.path.getsize("tfrio.html")}
    assert "--overwrite" in refusal("show", "data", status=2)


def test_an_empty_file_and_a_damaged_one(shards):
    Path("empty").touch()
    assert "0 records." in words(shown("empty"))
    Path(shards[1]).write_bytes(Path(shards[1]).read_bytes()[:-3])
    assert shards[1] in refusal("show", "data", "-o", "other.html")


def counting(path, **options):
    with tfrio.ExampleWriter(path, **options) as writer:
        writer.write_batch({"n": np.arange(50_000)})


def test_a_sample_is_spread_over_all_records_where_they_can_be_reached(monkeypatch):
    counting("data")
    spread = "50,000 records. The figures are from a sample of 1,000 records, evenly spread."
    assert spread in words(shown("data")) and "0 24,999 49,999" in words(shown("data"))
    monkeypatch.setattr(looking, "_QUICKLY_SCANNED_BYTES", 0)
    assert "1,000 records, from the start of 1 file." in words(shown("data"))
    tfrio.write_indexes("data")
    assert spread in words(shown("data"))


def test_many_compressed_files_are_sampled_with_no_copy_and_no_count():
    counting("set/data.gz", shards=64)
    for path in sorted(Path("set").iterdir())[1::2]:
        path.write_bytes(b"never opened")
    text = words(shown("set"))
    assert (
        "63 more files The figures are from a sample of 1,000 records, from the start of 32" in text
    )
    assert not list(Path(os.environ["XDG_CACHE_HOME"]).rglob("*"))


@pytest.mark.parametrize("value", ["<" * 500, photo(128, 128)], ids=["text", "image"])
def test_a_page_stays_under_two_megabytes(value):
    page = shown(*written([{f"{n}{'&' * 300}": [value] * 3 for n in range(300)}] * 8))
    assert 500_000 < len(page.encode()) < 2_000_000
    assert "more keys; tfrio info lists all" in words(page) and "Record 3" in words(page)


def test_text_stays_text():
    path = hostile.write("<b>&amp;")
    for page in shown(path), tfrio.RecordReader(path)._repr_html_():
        assert all(text in words(page) for text in [path, *hostile.TEXTS])
        assert not re.search("<script|<b>|<link|<img|<!--|1337|\u202e|\x1b", page)


def test_a_notebook_shows_the_records_of_a_selection():
    for name in "plain", "packed.gz":
        counting(name)
        page = tfrio.ExampleReader(name).take([700, 5, 9])._repr_html_()
        assert "<html" not in page
        assert re.search("3 records.* 5 238 700 .*Record 0 n 700 Record 1 n 5$", words(page))


def test_a_notebook_does_not_use_up_a_stream(shards):
    with subprocess.Popen(["cat", shards[0]], stdout=subprocess.PIPE) as process:
        reader = tfrio.RecordReader(process.stdout)
        assert reader._repr_html_() is None and len(list(reader)) == 34
    reader = tfrio.RecordReader(shards)
    reader.close()
    assert reader._repr_html_() is None


def test_jinja_is_imported_only_for_a_page(shards):
    code = (
        "import sys, tfrio._cli; tfrio.infer_features('data'); assert 'jinja2' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_real_episodes():
    import tfrio.tfds

    page = tfrio.tfds.DatasetReader(corpus.path("bridge_dataset/1.0.0"), "val[5:]")._repr_html_()
    assert "20 records." in words(page) and len(thumbnails(page)) == 2 * 4 * 8
