"""Check that documents are proteins, and write them one way."""

import re

from lm_zoo.data.readers.cells import SUBSTITUTIONS
from lm_zoo.data.readers.rows import Rows
from lm_zoo.data.readers.source import file_error

# Sequences are copied wrapped or in blocks of ten. Any other space means words.
LAYOUT = re.compile(r"(?<=[A-Za-z]{10})\s+|\n")
NOT_RESIDUE = re.compile(r"[^A-Za-z]")
MIN_DNA = 30  # a shorter run of A, C, G and T may well be a peptide


def clean_proteins(rows: Rows, variants: bool) -> list[str]:
    proteins = []
    for place, typed in zip(rows.places, rows.texts, strict=True):
        protein = typed
        if variants and SUBSTITUTIONS.fullmatch(protein):
            protein = re.sub(r"[:;,/+ ]+", ":", protein)
        elif not (typed.isascii() and protein.isalpha()):
            protein = LAYOUT.sub("", protein).removesuffix("*")
            if found := NOT_RESIDUE.search(protein):
                cause = f"{typed[:40]!r} is not a protein: it has {found[0]!r} at position {found.end()}."
                raise file_error(rows.file, f"{cause} {_advice(protein, found[0], variants)}", place)
        proteins.append(protein.upper())
    return proteins


def _advice(text: str, character: str, variants: bool) -> str:
    if SUBSTITUTIONS.fullmatch(text):
        return "To score substitutions, give the wild type with --reference."
    if " " in text:
        return "It looks like prose. Use a text model, or set data.text_column to the column of sequences."
    if character in "-.*":
        return "Remove alignment gaps, and stops other than a final '*'."
    return "Write residues as the letters A to Z" + (", and substitutions as A24G:L30P." if variants else ".")


def refuse_dna(rows: Rows) -> None:
    letters = "".join(rows.texts)
    if len(letters) >= MIN_DNA and sum(map(letters.count, "ACGTUN")) >= 0.98 * len(letters):
        cause = "the sequences are DNA or RNA (nearly all A, C, G, T, U or N). Translate them to proteins."
        raise file_error(rows.file, cause, rows.places[0])
