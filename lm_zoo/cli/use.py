"""The commands that put a run to work: thin wrappers over `lm_zoo.load`."""

import json
import shutil
import tempfile
import textwrap
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import TypeAdapter, ValidationError

import lm_zoo
from lm_zoo.config.data import PATH_KEYS, READING_KEYS, DataConfig
from lm_zoo.data.writers import write_table
from lm_zoo.errors import UserError
from lm_zoo.runs.atomic import replacing
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.messages import log
from lm_zoo.runs.tags import baselines_of
from lm_zoo.training.start_up import import_lightning


def _load(arguments: Namespace) -> Any:
    RunFolder.open(arguments.run)  # a wrong path fails before the imports
    import_lightning()
    model = lm_zoo.load(arguments.run, arguments.trust, arguments.device)
    from lm_zoo.training.hardware import keep_freed_memory

    keep_freed_memory()
    return model


def _reading(arguments: Namespace) -> dict[str, Any]:
    """The reading options that were given, parsed as the config's keys are."""
    options = {}
    for key in (*READING_KEYS, *PATH_KEYS):
        if (value := getattr(arguments, key, None)) is not None:
            try:
                kind: Any = DataConfig.model_fields[key].annotation
                options[key] = TypeAdapter(kind).validate_python(value)
            except ValidationError as error:
                raise UserError(f"--{key.replace('_', '-')}: {error.errors()[0]['msg']}, not {value!r}.") from error
    return options


def _out(arguments: Namespace, out: Path | None) -> Path | None:
    if out and out.exists() and Path(arguments.file).exists() and out.samefile(arguments.file):
        raise UserError(f"-o: {out} is the input file, and would be overwritten. Give another name.")
    return out


def evaluate(arguments: Namespace) -> None:
    model = _load(arguments)
    summary = model.eval(arguments.file, arguments.split, **_reading(arguments))
    figures = {name: value for name, value in summary.items() if not isinstance(value, list)}
    if arguments.json:
        by_class = {
            f"{name}_{label}": value
            for name in ("precision", "recall")
            for label, value in zip(model.classes, summary.get(name, []), strict=True)
        }
        print(json.dumps(figures | by_class, ensure_ascii=False))
        return
    if arguments.file is None:
        simple = baselines_of(model.run.results()["metrics"], arguments.split)
        figures |= {f"baseline/{name}": value for name, value in simple.items()}
    for name, value in figures.items():
        print(f"{name:<22}{value:,}" if isinstance(value, int) else f"{name:<22}{value:.4f}")
    if model.classes:
        table = pd.DataFrame(summary["confusion"], model.classes, model.classes)
        rates = pd.DataFrame({name: summary[name] for name in ("precision", "recall")}, model.classes)
        print("\nRows are true classes, columns predicted ones:")
        print(pd.concat([table, rates], axis=1).to_string(float_format="{:.3f}".format))


def generate(arguments: Namespace) -> None:
    model = _load(arguments)
    options = {key: getattr(arguments, key) for key in ("n", "max_tokens", "temperature", "top_k", "top_p", "seed")}
    texts = model.generate(arguments.prompt, **options)
    if model.spec.config.data.kind == "protein":
        print("\n".join(f">sample_{number}\n{textwrap.fill(text, 60)}" for number, text in enumerate(texts, 1)))
    else:
        print(("\n\n---\n\n" if any("\n" in text for text in texts) else "\n").join(texts))


def score(arguments: Namespace) -> None:
    chunks = _load(arguments).score_chunks(Path(arguments.file), arguments.reference, **_reading(arguments))
    write_table(chunks, _out(arguments, arguments.out))


def predict(arguments: Namespace) -> None:
    write_table(
        _load(arguments).predict_chunks(Path(arguments.file), **_reading(arguments)), _out(arguments, arguments.out)
    )


def transfer(arguments: Namespace) -> None:
    chunks = _load(arguments).transfer_chunks(Path(arguments.file), arguments.to, **_reading(arguments))
    write_table(chunks, _out(arguments, arguments.out))


def embed(arguments: Namespace) -> None:
    out, ids = arguments.out, arguments.out.with_suffix(".ids.csv")
    if out.suffix != ".npy":
        raise UserError(f"-o: {out} must end in .npy.")
    model, shape = _load(arguments), [0, 0]
    # The file begins with the number of rows, which is known only at the end.
    with replacing(_out(arguments, out) or out) as file, tempfile.TemporaryFile(dir=out.parent) as spool:

        def tables() -> Iterator[pd.DataFrame]:
            for table, vectors in model.embed_chunks(Path(arguments.file), **_reading(arguments)):
                spool.write(vectors.astype("<f4").tobytes())
                shape[:] = shape[0] + len(vectors), vectors.shape[1]
                yield table

        write_table(tables(), _out(arguments, ids))
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": tuple(shape)})
        spool.seek(0)
        shutil.copyfileobj(spool, file)
    log.info(f"Wrote {shape[0]:,} vectors of {shape[1]} values to {out}, and what each belongs to in {ids}.")


def export(arguments: Namespace) -> None:
    _load(arguments).export(arguments.folder)
    log.info(f"Exported to {arguments.folder}.")
