"""The run's own logs: metrics.csv and TensorBoard, both counted in optimizer steps."""

import csv
import io
from collections.abc import Mapping
from typing import Any

from lightning.pytorch.loggers import Logger
from torch.utils.tensorboard import SummaryWriter, summary

from lm_zoo.runs.atomic import write_text
from lm_zoo.runs.folder import RunFolder


class RunLogger(Logger):
    """For rank 0. What was logged after the checkpoint at `step` is dropped, since those steps run again."""

    def __init__(self, run: RunFolder, step: int) -> None:
        super().__init__()
        self._run = run
        self._rows: dict[int, dict[str, Any]] = {}
        if run.metrics_csv.exists():
            with run.metrics_csv.open(newline="", encoding="utf-8") as file:
                self._rows = {int(row["step"]): row for row in csv.DictReader(file) if int(row["step"]) <= step}
        self.experiment = SummaryWriter(run.tensorboard, purge_step=step + 1, flush_secs=10)

    @property
    def name(self) -> str:
        return ""

    @property
    def version(self) -> str:
        return ""

    @property
    def save_dir(self) -> str:
        return str(self._run.path)

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        row = self._rows.setdefault(step or 0, {"step": step})
        for tag, value in metrics.items():
            row[tag] = f"{value:.7g}"
            self.experiment.add_scalar(tag, value, step)

    def log_hyperparams(self, params: Any, *args: Any, **kwargs: Any) -> None:
        """Only this run's values. TensorBoard then derives the columns from all runs, and drops none."""
        values = {key: value if type(value) in (int, float) else str(value) for key, value in params.items()}
        _, start, _ = summary.hparams(values, {})
        self.experiment._get_file_writer().add_summary(start)

    def log_final(self, metrics: Mapping[str, float], step: int) -> None:
        """The best checkpoint's figures, for the HParams tab; `val/...` there is the last validation."""
        for tag, value in metrics.items():
            if tag.startswith(("val/", "test/")):
                self.experiment.add_scalar(f"best/{tag}", value, step)

    def log_text(self, tag: str, text: str, step: int) -> None:
        # Indented, so that TensorBoard's Markdown shows it as it is.
        self.experiment.add_text(tag, "\n".join(f"    {line}" for line in text.splitlines()), step)

    def log_confusion(self, tag: str, matrix: list[list[int]], classes: list[str], step: int) -> None:
        from lm_zoo.training.confusion_picture import confusion_picture

        self.experiment.add_image(tag, confusion_picture(matrix, classes), step, dataformats="HWC")

    def write(self) -> None:
        """Called before each checkpoint, so the logs are never behind it."""
        text = io.StringIO()
        columns = dict.fromkeys(["step", *(tag for row in self._rows.values() for tag in row)])
        writer = csv.DictWriter(text, columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(row for _, row in sorted(self._rows.items()))
        write_text(self._run.metrics_csv, text.getvalue())
        self.experiment.flush()
