"""MLlib's default fit and transform, as a program of its own: INPUT WORDS OUT."""

import json
import sys
from pathlib import Path

import numpy as np
from pyspark.ml import Pipeline
from pyspark.ml.clustering import LDA
from pyspark.ml.feature import CountVectorizerModel, RegexTokenizer

from benchmarks.peers.floor import bare_session

source, words_file, out = sys.argv[1:]
rows = bare_session().read.parquet(source)
words = json.loads(Path(words_file).read_text())  # Ours, which also spares it a pass.
stages = [
    RegexTokenizer(inputCol="text", outputCol="tokens", pattern=r"\W+"),
    CountVectorizerModel.from_vocabulary(words, inputCol="tokens", outputCol="features"),
    LDA(k=100, seed=0),
]
fitted = Pipeline(stages=stages).fit(rows)
fitted.transform(rows).select("id", "topicDistribution").write.parquet(out, mode="overwrite")
model = fitted.stages[-1]
np.savez(
    f"{out}.npz", model.topicsMatrix().toArray().T, model.estimatedDocConcentration().toArray()
)
