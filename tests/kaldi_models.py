"""Our mixtures and subspaces as Kaldi's text files."""

import numpy as np


def text(values):
    return "[ " + "\n".join(" ".join(map(repr, row.tolist())) for row in np.atleast_2d(values)) + " ]\n"


def write_mixture(path, mixture):
    parts = {
        "WEIGHTS": mixture.weights,
        "MEANS_INVVARS": mixture.means / mixture.variances,
        "INV_VARS": 1 / mixture.variances,
    }
    path.write_text(f"<DiagGMM> {''.join(f'<{name}> {text(values)}' for name, values in parts.items())}</DiagGMM>\n")
    return path


def write_extractor(path, mixture, basis):
    """Kaldi keeps the UBM's means in a first factor, whose prior mean is 100."""
    count, width = mixture.means.shape
    scaled = basis.reshape(count, width, -1) * np.sqrt(mixture.variances)[..., None]
    projections = "".join(map(text, np.concatenate([mixture.means[..., None] / 100, scaled], axis=2)))
    triangles = (
        "\n".join("0 " * row + repr(value) for row, value in enumerate(each))
        for each in (1 / mixture.variances).tolist()
    )
    precisions = "".join(f"[\n{each} ]\n" for each in triangles)
    head = f"<IvectorExtractor> <w> [ ]\n<w_vec> {text(mixture.weights)}<M> {count} "
    path.write_text(f"{head}{projections}<SigmaInv> {precisions}<IvectorOffset> 100 </IvectorExtractor>\n")
    return path
