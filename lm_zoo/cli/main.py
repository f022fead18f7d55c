"""The `lm-zoo` command. Each verb imports what it needs only when it runs, so help and errors come at once."""

import argparse
import re
import sys
from importlib import import_module
from typing import Any, NoReturn

from lm_zoo.config.paths import user_path
from lm_zoo.errors import exit_after
from lm_zoo.runs.messages import show_messages

_READING_OPTIONS = {
    "format": "text, fasta, csv, tsv, json, jsonl, xlsx, parquet or npy",
    "encoding": "such as cp1251",
    "sheet": "of a workbook, by name or position",
    "text-column": "by name or position; several as [a,b]",
    "document": "what one document of plain text is: file, paragraph or line",
    "limit": "only the first N documents",
}
_LABEL_OPTIONS = {
    "label-column": "by name or position",
    "label-map": "such as {4: good, 5: good}",
    "labels-path": "a file with one label for each text",
}
_MOVED_OPTIONS = ("path", "val-path", "test-path", "val-labels-path", "test-labels-path", "unlabelled-path")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "lm-zoo", description="Train, sweep and use small sequence models on your own files."
    )
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    def command(name: str, about: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=about, description=about, allow_abbrev=False)

    def on_run(name: str, about: str) -> argparse.ArgumentParser:
        sub = command(name, about)
        sub.add_argument("run", metavar="RUN", help="a run folder or an export")
        sub.add_argument(
            "--trust", action="append", default=[], metavar="PACKAGE", help="allow classes from this package"
        )
        if name != "resume":
            sub.add_argument("--device", help="cpu, cuda or mps (default: the fastest here)")
        return sub

    def on_file(
        name: str, about: str, options: dict[str, str] = _READING_OPTIONS, **file: Any
    ) -> argparse.ArgumentParser:
        sub = on_run(name, about)
        sub.add_argument("file", metavar="FILE", help="a file, folder or glob; - is standard input", **file)
        reading = sub.add_argument_group("how to read FILE, where that is not evident")
        for option, meaning in options.items():
            reading.add_argument(f"--{option}", metavar="X", help=meaning)
        return sub

    def with_table(sub: argparse.ArgumentParser) -> argparse.ArgumentParser:
        sub.add_argument("-o", "--out", type=user_path, help=".csv, .tsv, .xlsx, .jsonl or .parquet (default: CSV)")
        return sub

    settings: dict[str, Any] = {
        "nargs": "*",
        "metavar": "KEY=VALUE",
        "help": "such as experiment=gxl_text data.path=book.txt",
    }
    train = command("train", "train a model, or with -m a sweep")
    train.add_argument("overrides", **settings)
    train.add_argument("-m", "--multirun", action="store_true", help="sweep over values such as seed=1,2,3")
    train.add_argument("--show", action="store_true", help="print every setting and stop")
    on_run("resume", "continue a run, extend it, or move it to other hardware").add_argument("overrides", **settings)

    evaluate = on_file(
        "eval", "measure a model on its held-out data or on a file", _READING_OPTIONS | _LABEL_OPTIONS, nargs="?"
    )
    evaluate.add_argument("--split", choices=("val", "test"), default="val", help="which held-out data (default: val)")
    evaluate.add_argument("--json", action="store_true", help="print one JSON object")
    for option in _MOVED_OPTIONS:
        evaluate.add_argument(
            f"--{option}", help="the run's data, if it moved" if option == "path" else argparse.SUPPRESS
        )

    generate = on_run("generate", "write text or proteins")
    generate.add_argument("--prompt", default="", help="what each sample starts with")
    generate.add_argument("-n", type=int, default=1, help="how many samples (default: 1)")
    generate.add_argument(
        "--max-tokens", type=int, metavar="N", help="default: the model's limit, or 500 if it has none"
    )
    generate.add_argument("--temperature", type=float, default=1.0, metavar="X", help="0 is greedy (default: 1)")
    generate.add_argument("--top-k", type=int, metavar="K", help="sample from the K likeliest tokens")
    generate.add_argument("--top-p", type=float, metavar="P", help="sample from the likeliest tokens that add up to P")
    generate.add_argument("--seed", type=int, metavar="S", help="the same seed gives the same samples")

    score = with_table(on_file("score", "log-likelihood of each document, protein or variant"))
    score.add_argument("--reference", type=user_path, metavar="WT.fasta", help="the wild type; FILE may then hold A24G")
    with_table(on_file("predict", "label and class probabilities of each row"))
    embed = on_file("embed", "one vector for each document")
    embed.add_argument("-o", "--out", type=user_path, required=True, metavar="OUT.npy", help="ids go to OUT.ids.csv")
    transfer = with_table(on_file("transfer", "rewrite sentences by editing their latent"))
    transfer.add_argument("--to", required=True, metavar="LABEL", help="the wanted class")
    on_run("export", "write the weights for use elsewhere").add_argument("folder", metavar="DIR", help="a new folder")

    report = command("report", "compare the runs under a folder")
    report.add_argument("folder", metavar="DIR", type=user_path)
    report.add_argument("--html", type=user_path, metavar="OUT", help="write a page with curves and samples")
    report.add_argument("--csv", type=user_path, metavar="OUT", help="write the table")
    report.add_argument("--per-run", action="store_true", help="in the CSV, a row for each run")
    command("prepare", "download and tokenize ahead, for machines with no network").add_argument(
        "overrides", **settings
    )
    command("list", "show the experiments, config groups and named data sets")
    return parser


def _parse(argv: list[str]) -> argparse.Namespace:
    parser = _parser()
    if argv[:1] and argv[0] in ("eval", "score", "predict", "embed", "transfer"):
        # Error messages name the reading keys as data.KEY, so that spelling works here too.
        argv = [re.sub(r"^data\.(\w+)=", lambda key: f"--{key[1].replace('_', '-')}=", word) for word in argv]
    # argparse gives up on positionals that follow an option.
    arguments, rest = parser.parse_known_args(argv or ["--help"])
    if "overrides" in arguments:
        arguments.overrides += [word for word in rest if not word.startswith("-")]
        rest = [word for word in rest if word.startswith("-")]
    elif arguments.command == "eval" and arguments.file is None and rest and not rest[0].startswith("--"):
        arguments.file = rest.pop(0)
    if rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}. See `lm-zoo {arguments.command} --help`.")
    return arguments


def main(argv: list[str]) -> int | None:
    arguments = _parse(argv)
    show_messages()

    def part(name: str) -> Any:
        return import_module(f"lm_zoo.cli.{name}")

    match arguments.command:
        case "train" if arguments.multirun and not arguments.show:
            return part("sweep").sweep(arguments.overrides)
        case "train":
            return part("train").train(arguments.overrides, arguments.show)
        case "resume":
            return part("train").resume(arguments.run, arguments.overrides, arguments.trust)
        case "prepare":
            return part("train").prepare(arguments.overrides)
        case "list":
            return part("overview").list_all()
        case "report":
            return part("overview").report(arguments)
    return getattr(part("use"), {"eval": "evaluate"}.get(arguments.command, arguments.command))(arguments)


def run() -> NoReturn:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    exit_after(lambda: main(sys.argv[1:]))
