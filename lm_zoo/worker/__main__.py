"""`python -m lm_zoo.worker`: the process of a sweep's job, and of each rank under DDP."""

from lm_zoo.errors import exit_after
from lm_zoo.runs.job import Job
from lm_zoo.worker.lifecycle import work

exit_after(lambda: work(Job.from_environment()))
