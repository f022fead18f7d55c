"""Find files, and open one as bytes or as text, within the size limits."""

import glob
import gzip
import io
import math
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from charset_normalizer import from_bytes

from lm_zoo.config.paths import user_path
from lm_zoo.errors import UserError

BLOCK = 1 << 20
MAX_ROW = 16_000_000  # characters in one line, paragraph, record or cell
MAX_UNPACKED = 256_000_000  # bytes that any compressed file may unpack to...
MAX_RATIO = 100  # ...or this many times its size, if that is more
ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference
STDIN = Path("-")


def find_files(path: str) -> list[Path]:
    """The files that a file name, a folder or a glob stands for, in a fixed order."""
    if not path.strip():
        raise UserError("The path is empty. Give a file, a folder or a glob.")
    name = str(user_path(path))
    matches = [name] if os.path.lexists(name) else glob.glob(name, recursive=True)  # noqa: PTH207
    files = set()
    for match in map(Path, matches):
        if not match.is_dir():
            files.add(match)
        for folder, folders, names in os.walk(match):
            folders[:] = filter(_visible, folders)
            files.update(Path(folder, name) for name in filter(_visible, names))
    if not files:
        raise UserError(f"{path} holds no files." if matches else f"No file or folder matches {path}.")
    return sorted(files)


def _visible(name: str) -> bool:
    return not name.startswith((".", "~$", "__MACOSX")) and name not in ("Thumbs.db", "desktop.ini")


class Source:
    """One open file, which can be read from its start any number of times, one pass at a time."""

    def __init__(self, path: Path, file: IO[bytes], encoding: str | None) -> None:
        self.path = path
        self.name = "standard input" if path == STDIN else str(path)
        self.ending = Path(path.name.lower().removesuffix(".gz")).suffix
        self._size = file.seek(0, os.SEEK_END)
        self._file: Any = file
        self._encoding = encoding
        if self.rewind().read(2) == b"\x1f\x8b":
            self._file = gzip.GzipFile(fileobj=self.rewind(), mode="rb")
            while self._file.read(BLOCK):  # before any reader spends memory on it
                self.check_unpacked(self._file.tell())

    def error(self, cause: str, place: int | None = None, unit: str = "line") -> UserError:
        return file_error(self.path, cause, place, unit)

    def too_long(self, place: int, unit: str = "line") -> UserError:
        return self.error(f"it is longer than the limit of {MAX_ROW:,} characters. Split it.", place, unit)

    def check_unpacked(self, size: int) -> None:
        if size > max(MAX_UNPACKED, MAX_RATIO * self._size):
            raise self.error(
                f"it unpacks to over {MAX_UNPACKED // 10**6} MB and over {MAX_RATIO} times its size, which "
                "is the limit. If it really is that large, save it as uncompressed text."
            )

    def rewind(self) -> IO[bytes]:
        self._file.seek(0)
        return self._file

    def _byte_blocks(self) -> Iterator[bytes]:
        file = self.rewind()
        while block := file.read(BLOCK) + file.readline(MAX_ROW):  # whole lines, so whole characters
            yield block + file.read(1) if len(block) % 2 and b"\0" in block else block  # UTF-16: pairs

    @cached_property
    def encoding(self) -> str:
        if self._encoding:
            return self._encoding
        # ASCII says nothing about the encoding. Unrestricted, the library takes Latin-1 for Big5.
        sample = next((block for block in self._byte_blocks() if not block.isascii()), b"")
        matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
        # Odd-looking text is no reason to doubt UTF-8, but nearly any bytes are valid Windows-1252.
        found = [match.encoding for match in matches if match.encoding != "cp1252" or match.chaos < 0.2]
        if not found:
            raise self.error(
                "it is binary, or text that is not UTF-8, UTF-16 or Windows-1252. "
                "If it is text, set data.encoding (such as cp1251 or shift_jis)."
            )
        return min(found, key=ENCODINGS.index)

    def blocks(self, cut_long_lines: bool = False) -> Iterator[tuple[int, str]]:
        """The text in blocks of whole lines, each with the number of its first line."""
        encoding, line = self.encoding, 1
        try:
            text = io.TextIOWrapper(self.rewind(), encoding)
        except LookupError:
            raise UserError(f"data.encoding={encoding} is not a known encoding. Try cp1252.") from None
        try:
            rest = ""
            while block := rest + text.read(BLOCK):
                tail, rest = text.readline(BLOCK if cut_long_lines else MAX_ROW + 1), ""
                if cut_long_lines and len(tail) == BLOCK and not tail.endswith("\n"):
                    cut = tail.rfind(" ") + 1 or BLOCK
                    tail, rest = tail[:cut], tail[cut:]
                elif len(tail) + len(block) - block.rfind("\n") - 1 > MAX_ROW + 1:
                    raise self.too_long(line + block.count("\n"))
                block += tail
                if "\0" in block:
                    raise self.error(
                        "it holds a NUL byte, as binary files do. If it is text, remove the NULs or, "
                        "for UTF-16, set data.encoding=utf-16-le.",
                        line + block.count("\n", 0, block.index("\0")),
                    )
                # Files joined with cat keep their byte-order marks.
                yield line, block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
                line += block.count("\n")
        except UnicodeError as error:
            raise self.error(f"it is not {encoding} text throughout. Set data.encoding.") from error
        finally:
            if not text.closed:
                text.detach()

    def lines(self) -> Iterator[str]:
        for _, block in self.blocks():
            yield from io.StringIO(block)

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from which the format is told."""
        _, block = next(self.blocks(cut_long_lines=True), (1, ""))
        return block.split("\n", 300)[:300]


def file_error(path: Path, cause: str, place: int | None = None, unit: str = "line") -> UserError:
    name = "Standard input" if path == STDIN else path
    return UserError(f"{name}: {cause}" if place is None else f"{name}, {unit} {place}: {cause}")


@contextmanager
def opened(path: Path, encoding: str | None) -> Iterator[Source]:
    try:
        with ExitStack() as stack:
            file: IO[bytes] = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            if path == STDIN or not file.seekable():  # a pipe can be read only once
                copy = stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(file, copy)
                file = copy
            yield Source(path, file, encoding)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise file_error(path, f"the gzip data is damaged or cut short ({error}).") from error
    except OSError as error:
        raise file_error(path, f"it cannot be read ({error.strerror or error}).") from error
