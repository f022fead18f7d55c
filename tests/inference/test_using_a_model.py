import io
import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import lm_zoo
from lm_zoo.cli.main import main
from lm_zoo.errors import UserError
from lm_zoo.inference.sampling import Sampler, groups
from lm_zoo.runs.folder import RunFolder
from tests.helpers import CLASSIFIERS, LANGUAGE_MODELS, WORKLOADS, process, tiny, train

FILES = {"reformer": "proteins.fasta", "review_rating": "labelled.csv", "latent_sentiment": "labelled.csv"}
WILD_TYPE = "MKTAYIAKQRQISFVKSHFSRQLEERLGLIEVQ"


@pytest.fixture
def command(capsys):
    def run(*arguments):
        capsys.readouterr()
        main(list(map(str, arguments)))
        return capsys.readouterr().out

    return run


def table(text):
    return pd.read_csv(io.StringIO(text), keep_default_na=False, dtype=str)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_eval_repeats_the_runs_own_figures(workload, trained, command):
    run = trained(workload, "data.test_fraction=0.1")
    for split in ("val", "test"):
        found = json.loads(command("eval", run.path, "--json", "--split", split))
        recorded = {
            name.removeprefix(f"{split}/"): value
            for name, value in run.results()["metrics"].items()
            if name.startswith(split)
        }
        assert {name: found[name] for name in recorded} == pytest.approx(recorded, abs=1e-5)
        assert found["count"] == 23 if workload in CLASSIFIERS else found["count"] > 23


@pytest.mark.parametrize("workload", LANGUAGE_MODELS)
def test_scores_add_up_to_the_loss(workload, trained, data):
    model, file = lm_zoo.load(trained(workload).path), data / FILES.get(workload, "lines.txt")
    scores, summary = model.score(file), model.eval(file)
    assert (len(scores), scores.tokens.sum()) == (230, summary["count"])
    assert -scores.log_likelihood.sum() / summary["count"] == pytest.approx(summary["loss"], rel=1e-6)


@pytest.mark.parametrize("workload", LANGUAGE_MODELS)
def test_generation_follows_its_seed_and_keeps_prompts_whole(workload, trained):
    model, prompts = (
        lm_zoo.load(trained(workload).path),
        ["MK", "MKTAY"] if workload == "reformer" else ["the ", "a cat"],
    )
    first, again, other = (model.generate(prompts, n=3, max_tokens=5, seed=seed) for seed in (1, 1, 2))
    assert first == again != other
    assert all(text.startswith(prompts[i // 3]) and "<" not in text[:1] for i, text in enumerate(first))
    assert model.generate(prompts, top_k=1, max_tokens=5) == model.generate(prompts, temperature=0, max_tokens=5)


@pytest.mark.parametrize(
    ("sampler", "expected"),
    [
        (Sampler(), [0.5, 0.3, 0.15, 0.05]),
        (Sampler(0.5, top_k=2), [25 / 34, 9 / 34, 0, 0]),
        (Sampler(top_p=0.85), [10 / 19, 6 / 19, 3 / 19, 0]),
        (Sampler(top_p=0.01), [1, 0, 0, 0]),
        (Sampler(top_p=1e-60), [1, 0, 0, 0]),
        (Sampler(1e-60), [1, 0, 0, 0]),
        (Sampler(1e60), [0.25] * 4),
        (Sampler(float("inf"), top_k=2), [0.5, 0.5, 0, 0]),
    ],
)
def test_sampling_frequencies(sampler, expected):
    logits = torch.tensor([9, 9, 9, 0.5, 0.3, 0.15, 0.05]).log().repeat(40_000, 1)
    counts = sampler.choose(logits, torch.Generator().manual_seed(0)).bincount(minlength=7) / 40_000
    assert counts.tolist() == pytest.approx([0, 0, 0, *expected], abs=0.01)


@pytest.mark.parametrize(
    ("lengths", "sizes"),
    [([], []), ([0] * 300, [256, 44]), ([2000, *[5] * 255], [255, 1]), ([2000, 5, 5], [3]), ([4096] * 100, [65, 35])],
    ids=["none", "many", "one long among many", "one long among few", "all long"],
)
def test_prompts_are_grouped_so_that_the_cache_stays_small(lengths, sizes):
    found = list(groups(lengths))
    assert list(map(len, found)) == sizes
    assert sorted(row for rows in found for row in rows) == list(range(len(lengths)))


def test_proteins_come_as_fasta_and_a_long_prompt_is_refused(trained, command):
    path = trained("reformer").path
    records = command("generate", path, "-n", 3, "--prompt", "mk", "--seed", 0).split(">")[1:]
    assert [record.split()[0] for record in records] == ["sample_1", "sample_2", "sample_3"]
    assert all(record.split()[1].startswith("MK") for record in records)
    with pytest.raises(UserError, match="--prompt: it has 99 tokens"):
        command("generate", path, "--prompt", WILD_TYPE * 3)


def test_variants(trained, command, tmp_path):
    path = trained("reformer").path
    (tmp_path / "wt.fasta").write_text(f">wt\n{WILD_TYPE}\n")
    mutated = "MGTA" + WILD_TYPE[4:]
    (tmp_path / "v.csv").write_text(f"name,variant\na,K2G\nb,{mutated}\nc,k2g:A4W\nd,\ne,WT\n")
    found = table(command("score", path, tmp_path / "v.csv", "--reference", tmp_path / "wt.fasta"))
    plain = lm_zoo.load(path).score([WILD_TYPE, mutated, "MGTW" + WILD_TYPE[4:]]).log_likelihood
    assert list(found.name) == list("abcde")
    assert list(found.delta_log_likelihood.replace("", "nan").astype(float)) == pytest.approx(
        [plain[1] - plain[0], plain[1] - plain[0], plain[2] - plain[0], np.nan, 0], abs=1e-4, nan_ok=True
    )
    for variant, message in (
        ("A2G", "has K at position 2"),
        ("A99G", "outside"),
        ("K2G:K2A", "twice"),
        ("W" * 30, "in common"),
    ):
        with pytest.raises(UserError, match=message):
            lm_zoo.load(path).score(variant, reference=WILD_TYPE)


@pytest.mark.parametrize("workload", CLASSIFIERS)
def test_predict_gives_one_row_for_each_input_row(workload, trained, command, tmp_path):
    (tmp_path / "new.csv").write_text("Nr;Body;Other\n007;the cat great;-1\n8;;=1+1\n9;None;x\n")
    found = table(command("predict", trained(workload).path, tmp_path / "new.csv", "data.text_column=Body"))
    assert list(found.columns) == ["Nr", "Body", "Other", "predicted_label", "p_bad", "p_fine", "p_good"]
    assert found.iloc[:, :3].values.tolist() == [["007", "the cat great", "-1"], ["8", "", "'=1+1"], ["9", "None", "x"]]
    assert list(found.iloc[1, 3:]) == [""] * 4
    assert found.iloc[0, 4:].astype(float).sum() == pytest.approx(1, abs=1e-5)
    with pytest.raises(UserError, match="is the input file"):
        command("predict", trained(workload).path, tmp_path / "new.csv", "-o", tmp_path / "new.csv")


def test_standard_input(trained):
    done = process("score", trained("pooled_gpt").path, "-", input="the cat\n\na dog\n")
    assert list(table(done.stdout).text) == ["the cat", "", "a dog"]


@pytest.mark.parametrize("workload", WORKLOADS)
def test_embed(workload, trained, data, command, tmp_path):
    path, file = trained(workload).path, data / FILES.get(workload, "lines.txt")
    command("embed", path, file, "-o", tmp_path / "out.npy")
    vectors, model = np.load(tmp_path / "out.npy"), lm_zoo.load(path)
    assert len(vectors) == len(pd.read_csv(tmp_path / "out.ids.csv")) == 230
    last = pd.read_csv(file).text.iloc[-1] if workload in CLASSIFIERS else file.read_text().splitlines()[-1]
    np.testing.assert_allclose(model.embed([last, ""]), [vectors[-1], vectors[0] * np.nan], atol=1e-4)
    assert model.embed("").shape == (1, vectors.shape[1])


def test_asking_for_another_verb_says_which_there_are(trained):
    with pytest.raises(UserError, match=r"cannot predict\. It can: generate, score, embed"):
        lm_zoo.load(trained("reformer").path).predict("MK")
    with pytest.raises(UserError, match=r"cannot transfer\. It can: predict, embed"):
        lm_zoo.load(trained("review_rating").path).transfer("a", "good")


@pytest.mark.parametrize("workload", WORKLOADS)
def test_a_run_and_its_export_work_after_everything_else_is_gone(workload, data, tmp_path, monkeypatch):
    own = shutil.copytree(data, tmp_path / "private" / "data")
    monkeypatch.setenv("LM_ZOO_CACHE", str(tmp_path / "private" / "cache"))
    model = lm_zoo.load(train(tmp_path / "private" / "run", *tiny(workload, own)).path)
    file = data / FILES.get(workload, "lines.txt")
    expected, held_out = model.eval(file), model.eval()
    model.export(tmp_path / "export")
    shutil.move(tmp_path / "private" / "run", tmp_path / "moved")
    shutil.rmtree(tmp_path / "private")

    for name in ("moved", "export"):
        assert lm_zoo.load(tmp_path / name).eval(file) == expected
        with pytest.raises(UserError, match="Give a FILE"):
            lm_zoo.load(tmp_path / name).eval()
    assert lm_zoo.load(tmp_path / "moved").eval(path=file) == held_out
    files = [path for path in (tmp_path / "export").rglob("*") if path.is_file()]
    assert not [path for path in files if b"private" in path.read_bytes() or path.suffix == ".ckpt"]
    assert f"| val/loss | {held_out['loss']:.4g} |" in (tmp_path / "export" / "README.md").read_text()
    with pytest.raises(UserError, match="already exists"):
        lm_zoo.load(tmp_path / "moved").export(tmp_path / "export")


def test_a_newer_format_is_refused_by_name(trained, tmp_path):
    run = RunFolder(shutil.copytree(trained("gated_xl").path, tmp_path / "run"))
    run.update_results(format=2)
    with pytest.raises(UserError, match="has format 2, and this lm_zoo reads up to format 1"):
        lm_zoo.load(run.path)
