import os
import time

from lm_zoo.data import cache


def test_a_large_file_is_read_once_and_again_after_any_change(tmp_path, monkeypatch):
    file, reads, read = tmp_path / "corpus.txt", [], cache._file_hash
    file.write_text("before")
    expected, facts = cache.content_hash([file]), file.stat()
    monkeypatch.setattr(cache, "_LARGE_FILE", 0)
    monkeypatch.setattr(cache, "_COARSEST_TIMESTAMP", 0)
    monkeypatch.setattr(cache, "_file_hash", lambda path: reads.append(path) or read(path))
    assert [cache.content_hash([file]) for _ in range(2)] == [expected] * 2
    assert len(reads) == 1
    while file.stat().st_ctime_ns == facts.st_ctime_ns:  # the same size and date, as `cp -p` would leave it
        time.sleep(0.01)
        file.write_text("after!")
        os.utime(file, ns=(facts.st_atime_ns, facts.st_mtime_ns))
    assert cache.content_hash([file]) != expected


def test_a_file_that_was_just_written_is_always_read(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_LARGE_FILE", 0)
    file, hashes = tmp_path / "corpus.txt", set()
    for number in range(10):
        file.write_text(str(number))
        hashes.add(cache.content_hash([file]))
    assert len(hashes) == 10
