"""A caption metric of your own. With this folder on PYTHONPATH, its name is `my_metric:WordRecall`.

```python
from pvcap.metrics import score_captions, score_file

score_captions(candidates, references, metrics=["cider", "my_metric:WordRecall"])
score_file("pred.json", "pvcap-work/db.zarr", extra_metrics=["my_metric:WordRecall"])
```
"""

import numpy as np

from pvcap.metrics import CaptionBatch, CaptionMetric


class WordRecall(CaptionMetric):
    """The share of the references' distinct words that a caption uses."""

    def measure(self, batch: CaptionBatch) -> np.ndarray:
        """Score each caption in `batch`, from 0 to 1."""
        scores = []
        for candidate, references in batch:
            # When a split is scored, every sentence stands between these two markers.
            reference_words = set(" ".join(references).split()) - {"sos", "eos"}
            recalled_words = reference_words & set(candidate.split())
            scores.append(len(recalled_words) / max(len(reference_words), 1))
        return np.array(scores)
