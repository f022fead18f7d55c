"""The lines that end a run: the result beside its baseline, a sample, and what to try next."""

import shlex
import textwrap

from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.messages import duration
from lm_zoo.runs.tags import baselines_of


def _result(metrics: dict[str, float], part: str) -> str:
    own = {name.removeprefix(f"{part}/"): value for name, value in metrics.items() if name.startswith(f"{part}/")}
    simple = baselines_of(metrics, part)
    if "perplexity" in own:
        return (
            f"{part}/loss {own['loss']:.4f} nats per token, against {simple['loss']:.4f} for a smoothed "
            f"{metrics['baseline/order']:.0f}-gram ({own['bits_per_byte']:.3f} bits per byte)"
        )
    return (
        f"{part}/accuracy {own['accuracy']:.4f}, against {simple['accuracy']:.4f} for TF-IDF and "
        f"{simple['majority']:.4f} for the majority class\n"
        f"{part}/f1_macro {own['f1_macro']:.4f}, against {simple['f1_macro']:.4f} for TF-IDF"
    )


def summary(run: RunFolder) -> str:
    results, path = run.results(), shlex.quote(str(run.path))
    metrics = results["metrics"]
    lines = [
        "",
        f"Finished {results['step']:,} steps in {duration(results['seconds'])} ({results['tokens_per_second']:,} "
        f"tokens/s). The best checkpoint is from step {results['best_step']:,}.",
        *(_result(metrics, part) for part in ("val", "test") if f"{part}/loss" in metrics),
    ]
    for text in results.get("samples", []):
        lines += ["", "Sample:", textwrap.indent(text.strip("\n"), "  ")]
    first = f"generate {path}" if "samples" in results else f"predict {path} FILE"
    return "\n".join(
        [
            *lines,
            "",
            f"Run: {run.path}",
            "Next:",
            f"  lm-zoo {first}",
            f"  lm-zoo eval {path}",
            f"  tensorboard --logdir {path}",
        ]
    )
