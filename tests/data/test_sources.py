"""The token cache, named data sets and baselines."""

import functools
import hashlib
import http.server
import math
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lm_zoo.cli.main import main
from lm_zoo.cli.settings import settings
from lm_zoo.data.baselines import ngram_losses
from lm_zoo.data.cache import cache_folder, cached
from lm_zoo.data.documents import encode
from lm_zoo.data.prepared import prepare
from lm_zoo.data.tokenizers import CharTokenizer
from lm_zoo.errors import UserError


def test_the_cache_is_reused_until_content_or_settings_change(tmp_path, monkeypatch):
    monkeypatch.setenv("LM_ZOO_CACHE", str(tmp_path / "cache"))
    file = tmp_path / "a.txt"
    file.write_text("".join(f"Line {i}\n" for i in range(50)))

    def symbols(*more):
        return "".join(prepare(settings([f"data.path={file}", "data.document=line", *more])).tokenizer.symbols)

    first, entries, stamp = symbols(), set(cache_folder().iterdir()), file.stat()
    assert symbols("seed=5", "data.batch_size=3") == first
    assert set(cache_folder().iterdir()) == entries
    assert "L" not in symbols("data.lowercase=true")
    file.write_text(file.read_text().replace("L", "M"))
    os.utime(file, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))  # the same size and time
    assert "M" in symbols()


def test_concurrent_runs_build_once_and_a_failed_build_leaves_nothing():
    builds = []

    def build(folder):
        builds.append(folder)
        time.sleep(0.1)
        (folder / "done").write_text("whole")

    with pytest.raises(ZeroDivisionError):
        cached("test", "concurrent", lambda folder: (folder / "half").touch() or 1 / 0)
    with ThreadPoolExecutor(4) as pool:
        found = list(
            pool.map(lambda _: [path.name for path in cached("test", "concurrent", build).iterdir()], range(4))
        )
    assert (len(builds), found) == (1, [["done"]] * 4)


@pytest.fixture
def served(data, tmp_path, monkeypatch):
    """A data set of the user's own, named in conf/data and served on loopback."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            requests.append(self.path)

    server = http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=data))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    (tmp_path / "conf" / "data").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LM_ZOO_DATA", str(tmp_path / "downloads"))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def name_it(sha256=None):
        sha256 = sha256 or hashlib.sha256((data / "lines.txt").read_bytes()).hexdigest()
        (tmp_path / "conf" / "data" / "own.yaml").write_text(
            "dataset:\n  name: own\n  about: lines\n  source: a test\n  terms: free\n  settings: {path: lines.txt}\n"
            "  files:\n"
            f"    lines.txt: {{url: 'http://127.0.0.1:{server.server_port}/lines.txt', sha256: '{sha256}'}}\n"
        )
        return server, requests

    yield name_it
    server.shutdown()
    server.server_close()


def test_a_data_set_is_downloaded_once(served, data, tmp_path, capsys):
    _, requests = served()
    for _ in range(2):
        main(["prepare", "data=own"])
    assert requests == ["/lines.txt"]
    assert (tmp_path / "downloads" / "lines.txt").read_bytes() == (data / "lines.txt").read_bytes()
    main(["list"])
    assert "a test; terms: free" in capsys.readouterr().out


def test_a_wrong_checksum_keeps_nothing(served, tmp_path):
    served("0" * 64)
    with pytest.raises(UserError, match="sha256 differs"):
        main(["prepare", "data=own"])
    assert not list((tmp_path / "downloads").iterdir())


def test_without_a_network_the_message_says_which_file_goes_where(served, tmp_path):
    server, _ = served()
    server.shutdown()
    server.server_close()
    with pytest.raises(UserError, match=rf"(?s)Fetch\s+http://127.*lines\.txt.*{tmp_path}/downloads/lines\.txt"):
        main(["prepare", "data=own"])


@pytest.mark.parametrize("lag", [0, 1, 3])
def test_the_ngram_reaches_the_entropy_of_a_known_source(lag):
    """Each letter is a fair choice of two, and which two depends on the letter `lag` places back."""

    def text(length, seed):
        rng, letters = random.Random(seed), list("abc")
        for _ in range(length):
            letters.append(rng.choice("ab" if not lag or letters[-lag] in "ac" else "cd"))
        return "".join(letters)

    tokenizer = CharTokenizer("abcd")
    parts = {
        name: encode([text(size, name)], tokenizer) for name, size in (("train", 60_000), ("val", 9000), ("test", 9000))
    }
    losses = ngram_losses(parts, len(tokenizer))
    assert losses["baseline/loss"] == pytest.approx(math.log(2), abs=0.01)
    assert losses["baseline/test_loss"] == pytest.approx(math.log(2), abs=0.01)
    assert losses["baseline/order"] > lag
