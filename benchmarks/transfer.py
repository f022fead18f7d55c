"""Transfer between joy and sadness on the emotion test set, judged by a separately trained classifier.

python -m benchmarks.transfer RUN
"""

import sys
from collections import Counter

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import lm_zoo
from benchmarks.measuring import header, row
from lm_zoo.data.prepared import prepare


def main(run: str) -> None:
    model = lm_zoo.load(run)
    corpus = prepare(model.spec.config, model.run).corpus
    texts = {part: np.array(corpus.texts.read(corpus.rows(part))) for part in ("train", "test")}
    labels = {part: np.array(corpus.classes)[corpus.labels[corpus.rows(part)]] for part in texts}
    judge = make_pipeline(TfidfVectorizer(sublinear_tf=True), LogisticRegression(C=10, max_iter=300))
    judge.fit(texts["train"], labels["train"])
    print(f"The judge's test accuracy is {judge.score(texts['test'], labels['test']):.3f}.\n")
    header("Direction", "Sentences", "Verdict changes", "Changes to the wanted class", "Words kept")
    for source, wanted in (("joy", "sadness"), ("sadness", "joy")):
        old = texts["test"][labels["test"] == source].tolist()
        new = model.transfer(old, to=wanted).transferred_text.tolist()
        changed, reached = judge.predict(old) != judge.predict(new), judge.predict(new) == wanted
        kept = sum((Counter(a.split()) & Counter(b.split())).total() for a, b in zip(old, new, strict=True))
        shares = changed.mean(), (changed & reached).mean(), kept / len(" ".join(old).split())
        row(f"{source} to {wanted}", len(old), *(f"{share:.0%}" for share in shares))


if __name__ == "__main__":
    main(sys.argv[1])
