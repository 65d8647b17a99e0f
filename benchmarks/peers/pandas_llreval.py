"""Scores and a key, joined by pandas and measured by llreval: `SCORES KEY`."""

import sys

import numpy as np
import pandas as pd
from llreval import cllr, pav_rocch

scores, key = (pd.read_csv(path, sep="\t") for path in sys.argv[1:])
trials = key.merge(scores, on=["modelid", "segmentid"], validate="one_to_one")
llrs, targets = trials["LLR"].to_numpy(), (trials["targettype"] == "target").to_numpy()
pav = pav_rocch.PAV(llrs, targets.astype(int))
hull = pav_rocch.ROCCH(pav)
print(hull.EER(), cllr.cllr(llrs[targets], llrs[~targets]), cllr.min_cllr(pav))
for prior in (0.01, 0.005):
    threshold = np.log((1 - prior) / prior)
    actual = (llrs[targets] < threshold).mean() + np.exp(threshold) * (llrs[~targets] >= threshold).mean()
    print(hull.Bayes_error_rate(-threshold) / prior, actual)
