"""A trained model at work. The commands that use a run are thin wrappers over this."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from lightning.pytorch.utilities import move_data_to_device

from lm_zoo.config.checking import nearest
from lm_zoo.config.paths import user_path
from lm_zoo.data.documents import Documents
from lm_zoo.data.prepared import prepare
from lm_zoo.data.readers import Rows, label_key
from lm_zoo.data.tokenizers import END
from lm_zoo.errors import UserError
from lm_zoo.inference.exporting import export
from lm_zoo.inference.inputs import Inputs, Source
from lm_zoo.inference.sampling import Sampler, sample
from lm_zoo.inference.variants import variant_sequence
from lm_zoo.layers.token_loss import token_losses
from lm_zoo.runs.folder import RunFolder
from lm_zoo.runs.messages import log
from lm_zoo.training.batches import Batch
from lm_zoo.training.classifier import Classifier
from lm_zoo.training.hardware import autocast, fastest_precision
from lm_zoo.training.language_model import LanguageModel
from lm_zoo.training.module import ZooModule

_DEFAULT_TOKENS = 500


class TrainedModel:
    """Methods take a `Path` to a file, one text, or several texts; keywords such as `text_column` say how to read.

    Each `*_chunks` method yields its result piece by piece, for inputs that do not fit in memory.
    """

    def __init__(self, run: RunFolder, module: ZooModule, device: torch.device) -> None:
        self.run, self.spec, self.device = run, module.spec, device
        self.module: Any = module.to(device).eval()
        self.classes = self.spec.classes

    @property
    def verbs(self) -> list[str]:
        own = {
            "generate": isinstance(self.module, LanguageModel),
            "score": isinstance(self.module, LanguageModel),
            "predict": isinstance(self.module, Classifier),
            "transfer": hasattr(self.module, "rewrite"),
        }
        return [*(verb for verb, has in own.items() if has), "embed", "eval", "export"]

    def require(self, verb: str) -> None:
        if verb not in self.verbs:
            raise UserError(f"The model in {self.run.path} cannot {verb}. It can: {', '.join(self.verbs)}.")

    def generate(
        self,
        prompt: str | Iterable[str] = "",
        n: int = 1,
        max_tokens: int | None = None,
        temperature: float = 1.0,
        top_k: int | None = None,
        top_p: float | None = None,
        seed: int | None = None,
    ) -> list[str]:
        """`n` texts for each prompt, each starting with its prompt."""
        self.require("generate")
        sampler, longest, tokenizer = (
            Sampler(temperature, top_k, top_p),
            self.module.longest_generation,
            self.spec.tokenizer,
        )
        if n < 1 or (max_tokens is not None and max_tokens < 1):
            raise UserError("-n and --max-tokens must be 1 or more.")
        texts = [text for text in Inputs(self.spec, prompt, {}).prompts() for _ in range(n)]
        prompts = [tokenizer.encode([text])[0].tolist() for text in texts]
        if longest and any(len(ids) >= longest for ids in prompts):
            raise UserError(
                f"--prompt: it has {max(map(len, prompts))} tokens, and this model writes {longest} in all."
            )
        if any(tokenizer.unknown in ids for ids in prompts):
            log.info("Part of the prompt is not in the vocabulary.")
        generator = torch.Generator()
        generator.manual_seed(generator.seed() if seed is None else seed % 2**64)
        new = sample(self.module, prompts, max_tokens or longest or _DEFAULT_TOKENS, sampler, generator)
        if full := sum(
            len(ids) + len(more) == longest and END not in more for ids, more in zip(prompts, new, strict=True)
        ):
            log.info(f"{full} of {len(new)} samples reached the model's limit of {longest} tokens before their end.")
        return [
            text + tokenizer.decode(token for token in ids + more if token != END)[len(tokenizer.decode(ids)) :]
            for text, ids, more in zip(texts, prompts, new, strict=True)
        ]

    def score(self, source: Source, reference: Source | None = None, **reading: Any) -> pd.DataFrame:
        """Each document's log-likelihood in nats, its end included. `reference` is a wild-type protein."""
        return pd.concat(self.score_chunks(source, reference, **reading), ignore_index=True)

    def score_chunks(self, source: Source, reference: Source | None = None, **reading: Any) -> Iterator[pd.DataFrame]:
        self.require("score")
        wild_type, wild_type_score = self._wild_type(reference) if reference is not None else ("", 0.0)
        inputs = Inputs(self.spec, source, reading, variants=reference is not None)
        for rows in inputs:
            if wild_type:
                pairs = zip(rows.texts, rows.places, strict=True)
                rows.texts = [variant_sequence(text, wild_type, f"{rows.file}, row {place}") for text, place in pairs]
            kept, documents = inputs.encode(rows)
            totals, tokens = self._log_likelihoods(documents), documents.lengths - 1
            columns = {
                "log_likelihood": totals,
                "tokens": pd.array(tokens, "Int64"),
                "mean_log_likelihood": totals / tokens,
            }
            yield _beside(
                rows, kept, columns | ({"delta_log_likelihood": totals - wild_type_score} if wild_type else {})
            )

    def predict(self, source: Source, **reading: Any) -> pd.DataFrame:
        """Each row's label and class probabilities."""
        return pd.concat(self.predict_chunks(source, **reading), ignore_index=True)

    def predict_chunks(self, source: Source, **reading: Any) -> Iterator[pd.DataFrame]:
        self.require("predict")
        inputs = Inputs(self.spec, source, reading)
        for rows in inputs:
            kept, documents = inputs.encode(rows)
            yield _beside(rows, kept, self._verdicts(documents))

    def embed(self, source: Source, **reading: Any) -> np.ndarray:
        """(documents, size). A blank text gets a row of NaN."""
        return np.concatenate([vectors for _, vectors in self.embed_chunks(source, **reading)])

    def embed_chunks(self, source: Source, **reading: Any) -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        """The input's own columns, and the vectors."""
        inputs = Inputs(self.spec, source, reading)
        for rows in inputs:
            kept, documents = inputs.encode(rows)
            vectors = self._embeddings(documents if len(kept) else inputs.tokenized([""]))  # even so, learn the size
            filled = np.full((len(rows.texts), vectors.shape[1]), np.nan, np.float32)
            filled[kept] = vectors[: len(kept)]
            yield rows.table, filled

    def transfer(self, source: Source, to: str, **reading: Any) -> pd.DataFrame:
        """Each sentence rewritten towards the class `to`, with the classifier's verdict on the new text."""
        return pd.concat(self.transfer_chunks(source, to, **reading), ignore_index=True)

    def transfer_chunks(self, source: Source, to: str, **reading: Any) -> Iterator[pd.DataFrame]:
        self.require("transfer")
        keys = [label_key(name) for name in self.classes]
        if label_key(str(to)) not in keys:
            raise UserError(f"--to: there is no class {to}. {nearest(str(to), self.classes)}")
        inputs = Inputs(self.spec, source, reading)
        for rows in inputs:
            kept, documents = inputs.encode(rows)
            with torch.no_grad():
                rewritten = self.module.rewrite(documents, keys.index(label_key(str(to)))) if len(kept) else []
            texts = inputs.masked([rows.texts[row] for row in kept])
            for i, tokens in enumerate(rewritten):
                if tokens != documents[i][1:-1].tolist():
                    texts[i] = self.spec.tokenizer.decode_edited(tokens, texts[i])
            yield _beside(rows, kept, {"transferred_text": texts} | self._verdicts(inputs.tokenized(texts)))

    def eval(self, file: os.PathLike[str] | str | None = None, split: str = "val", **reading: Any) -> dict[str, Any]:
        """Metrics on a file, or on one of the run's own held-out splits."""
        if file is not None and split != "val":
            raise UserError("--split: chooses among the run's own held-out data. Leave it out with a FILE.")
        if file is not None:
            inputs = Inputs(self.spec, Path(file), reading, labelled=bool(self.classes))
            return self.evaluate(Documents.joined([inputs.encode(rows)[1] for rows in inputs]))
        if self.run.status() == "exported":
            raise UserError(f"{self.run.path} is an export and has no held-out data. Give a FILE.")
        config = self.spec.config
        try:
            prepared = prepare(config.with_data_paths(reading), self.run)
        except UserError as error:
            raise UserError(
                f"{error}\nGive a FILE to evaluate on, or data.path=NEW_PLACE if the data moved."
            ) from error
        if split not in prepared.parts:
            raise UserError(
                f"--split: this run has no {split} data. Set data.test_fraction or data.test_path to get some."
            )
        return self.evaluate(prepared.parts[split])

    def evaluate(self, documents: Documents) -> dict[str, Any]:
        """In the run's own precision if this device has it, so that the figures match those of training."""
        if not len(documents):
            raise UserError("There is nothing to evaluate: every row is blank.")
        trained_in = self.run.results().get("precision")
        with autocast(self.device, trained_in if trained_in == fastest_precision(self.device.type) else "32-true"):
            summary = self.module.evaluate(self._batches(documents), documents)
        with torch.no_grad():
            return summary | self.module.further_metrics(documents)

    def export(self, folder: os.PathLike[str] | str) -> None:
        export(self.run, self.module, user_path(folder))

    def _batches(self, documents: Documents) -> Iterator[Batch]:
        batches = self.module.datamodule_class(self.spec).evaluation_batches(documents, self.device.type == "cpu")
        return (move_data_to_device(batch, self.device) for batch in batches)

    def _wild_type(self, reference: Source) -> tuple[str, float]:
        if self.spec.config.data.kind != "protein":
            raise UserError("--reference: needs a model that was trained on proteins.")
        inputs = Inputs(self.spec, reference, {})
        proteins = [text for rows in inputs for text in rows.texts if text]
        if len(proteins) != 1:
            raise UserError(f"--reference: it must hold one protein, not {len(proteins)}.")
        return proteins[0], float(self._log_likelihoods(inputs.tokenized(proteins))[0])

    @torch.inference_mode()
    def _log_likelihoods(self, documents: Documents) -> np.ndarray:
        """Computed in fp32 and summed in float64: with less, most variants of a protein would tie."""
        totals = np.zeros(len(documents))
        for batch in self._batches(documents):
            picked = -token_losses(self.module.logits(batch), batch.targets) * batch.weights
            np.add.at(totals, batch.documents[batch.packing.row].cpu().numpy(), picked.cpu().double().numpy())
        return totals

    @torch.inference_mode()
    def _verdicts(self, documents: Documents) -> dict[str, Any]:
        probabilities = np.empty((len(documents), len(self.classes)), np.float32)
        for batch in self._batches(documents):
            probabilities[batch.documents.cpu().numpy()] = self.module.class_logits(batch).softmax(-1).cpu().numpy()
        labels = np.array(self.classes, object)[probabilities.argmax(1)]
        return {"predicted_label": labels} | {f"p_{name}": probabilities[:, i] for i, name in enumerate(self.classes)}

    @torch.inference_mode()
    def _embeddings(self, documents: Documents) -> np.ndarray:
        sums, counts = None, torch.zeros(len(documents))
        for batch in self._batches(documents):
            rows, (row_sums, row_counts) = batch.documents.cpu(), self.module.embedding_sums(batch)
            sums = torch.zeros(len(documents), row_sums.size(1)) if sums is None else sums
            sums.index_add_(0, rows, row_sums.cpu())
            counts.index_add_(0, rows, row_counts.cpu())
        assert sums is not None
        return (sums / counts[:, None]).numpy()


def _beside(rows: Rows, kept: np.ndarray, results: dict[str, Any]) -> pd.DataFrame:
    """One output row for each input row: the input's columns, then the results, blank for a blank text."""
    return pd.concat([rows.table, pd.DataFrame(results, index=kept).reindex(rows.table.index)], axis=1)
