"""Replace an .npz of embeddings and labels by cleanlab's quality scores and flags."""

import sys

import numpy as np
from cleanlab import Datalab
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict


def judged(labels: np.ndarray, **evidence: np.ndarray) -> np.ndarray:
    lab = Datalab({"label": labels}, label_name="label", verbosity=0)
    lab.find_issues(**evidence, issue_types={"label": {}})
    return lab.get_issues("label")[["label_score", "is_label_issue"]].to_numpy(float).T


if __name__ == "__main__":
    with np.load(sys.argv[1]) as given:
        embeddings, labels = given["embeddings"].astype(np.float32), given["labels"]
    classifier = LogisticRegression(C=10, max_iter=300)
    chances = cross_val_predict(classifier, embeddings, labels, method="predict_proba")
    results = {
        "cleanlab": judged(labels, features=embeddings),
        "cleanlab, logistic regression": judged(labels, pred_probs=chances),
    }
    np.savez(sys.argv[1], **results)
