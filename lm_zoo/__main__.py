"""`python -m lm_zoo`, which is what torchrun's `-m` needs."""

from lm_zoo.cli.main import run

run()
