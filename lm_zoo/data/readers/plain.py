"""Plain text and FASTA, a block at a time."""

import re
from collections.abc import Iterator

from lm_zoo.data.readers.cells import nfc
from lm_zoo.data.readers.rows import Rows
from lm_zoo.data.readers.source import BLOCK, MAX_ROW, Source

PARAGRAPH_END = re.compile(r"(\n\s*\n)")
RECORD_START = re.compile(r"(\n[ \t]*)(?=>)")
FASTA_COMMENT = re.compile(r"^[;#].*", re.MULTILINE)


def read_whole(source: Source) -> Iterator[Rows]:
    continues = False
    for line, block in source.blocks(cut_long_lines=True):
        if continues or block.strip():
            yield Rows(source.path, [nfc(block)], [line], {"file": [str(source.path)]}, continues=continues)
            continues = True


def read_lines(source: Source) -> Iterator[Rows]:
    start = 1  # blank lines wait here until more text shows that they are not the file's end
    for line, block in source.blocks():
        if not (filled := block.rstrip()):
            continue
        for blank in range(start, line, BLOCK):
            places = range(blank, min(blank + BLOCK, line))
            yield Rows(source.path, [""] * len(places), places, {"text": [""] * len(places)})
        typed = block.split("\n")[: filled.count("\n") + 1]
        start = line + len(typed)
        texts = list(map(str.strip, nfc(filled).split("\n")))
        yield Rows(source.path, texts, range(line, start), {"text": typed})


def read_paragraphs(source: Source) -> Iterator[Rows]:
    for places, pieces in _pieces(source, PARAGRAPH_END):
        typed = [piece.rstrip() for piece in pieces]
        yield Rows(source.path, list(map(nfc, typed)), places, {"text": typed})


def read_fasta(source: Source) -> Iterator[Rows]:
    for places, pieces in _pieces(source, RECORD_START):
        ids, texts, starts = [], [], []
        for place, piece in zip(places, pieces, strict=True):
            if ";" in piece or "#" in piece:
                piece = FASTA_COMMENT.sub("", piece)
            header, _, sequence = piece.lstrip().partition("\n")
            if header.startswith(">"):
                ids.append("".join(header[1:].split()[:1]))
                texts.append("".join(sequence.split()))
                starts.append(place)
            elif header:
                raise source.error(
                    "a FASTA record starts with '>'. For one sequence per line, set data.format=text.", place
                )
        if texts:
            yield Rows(source.path, texts, starts, {"id": ids})


def _pieces(source: Source, boundary: re.Pattern[str]) -> Iterator[tuple[list[int], list[str]]]:
    """The non-blank stretches between boundaries, with the lines on which they start."""
    line, rest = 1, ""
    for _, block in source.blocks():
        line -= 2  # a boundary in front takes up blank lines that start the block
        *parts, last = boundary.split("\n\n" + rest + block)
        places, pieces = [], []
        for piece, gap in zip(parts[::2], parts[1::2], strict=True):
            if len(piece) > MAX_ROW:
                raise source.too_long(line)
            if piece.strip():
                places.append(line + len(piece) - len(piece.lstrip("\n")))
                pieces.append(piece.lstrip("\n"))
            line += piece.count("\n") + gap.count("\n")
        if pieces:
            yield places, pieces
        if len(rest := last) > MAX_ROW:
            raise source.too_long(max(line, 1))
    if rest.strip():
        yield [line + len(rest) - len(rest.lstrip("\n"))], [rest.lstrip("\n")]
