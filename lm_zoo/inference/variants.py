"""Protein variants, written out or as substitutions such as A24G."""

import re

from lm_zoo.errors import UserError


def variant_sequence(variant: str, wild_type: str, where: str) -> str:
    """The variant's whole sequence, checked against the wild type. Positions count from 1."""
    if not variant:
        return variant
    if variant == "WT":
        return wild_type
    if variant.isalpha():
        shared = {variant[i : i + 5] for i in range(len(variant) - 4)} & {
            wild_type[i : i + 5] for i in range(len(wild_type) - 4)
        }
        if not shared and min(len(variant), len(wild_type)) >= 20:
            raise UserError(f"{where}: this sequence has no five residues in a row in common with the reference.")
        return variant
    residues, seen = list(wild_type), set()
    for substitution in variant.split(":"):
        parts = re.fullmatch(r"([A-Z])(\d+)([A-Z])", substitution)
        if not parts:
            raise UserError(f"{where}: {substitution} is not a substitution such as A24G.")
        old, position, new = parts[1], int(parts[2]), parts[3]
        if not 1 <= position <= len(wild_type):
            raise UserError(f"{where}: {substitution} lies outside the reference, which has {len(wild_type)} residues.")
        if wild_type[position - 1] != old:
            raise UserError(
                f"{where}: {substitution} does not fit the reference, which has {wild_type[position - 1]} at "
                f"position {position}. Positions count from 1."
            )
        if position in seen:
            raise UserError(f"{where}: {variant} changes position {position} twice.")
        seen.add(position)
        residues[position - 1] = new
    return "".join(residues)
