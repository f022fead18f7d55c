"""The report's three forms."""

from pathlib import Path

import pandas as pd

from lm_zoo.runs.report import frames, terminal
from lm_zoo.runs.report.ranking import rank
from lm_zoo.runs.report.reading import read_runs


class Report:
    """The runs at any depth under `folder`, which may itself be one."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runs = read_runs(folder)
        self.rankings = rank([run for run in self.runs if not run.reason])

    def text(self) -> str:
        return terminal.render(self.folder, self.runs, self.rankings)

    def table(self, per_run: bool = False) -> pd.DataFrame:
        """A row for each ranked setting, or for each run, whether ranked or not."""
        return frames.by_run(self.runs, self.rankings) if per_run else frames.by_setting(self.rankings)

    def html(self) -> str:
        # Importing matplotlib takes longer than the whole text report.
        from lm_zoo.runs.report import page

        return page.render(self.folder, self.runs, self.rankings)
