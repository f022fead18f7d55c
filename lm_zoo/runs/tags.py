"""The names under which a run stores its metrics."""


def baseline_tag(part: str, name: str) -> str:
    return f"baseline/{name}" if part == "val" else f"baseline/{part}_{name}"


def baselines_of(metrics: dict[str, float], part: str) -> dict[str, float]:
    """One split's baselines, by their bare names."""
    tags = {name: baseline_tag(part, name) for name in ("loss", "accuracy", "f1_macro", "majority")}
    return {name: metrics[tag] for name, tag in tags.items() if tag in metrics}
