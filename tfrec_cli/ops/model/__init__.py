"""`--model`: wrong labels and outliers, by the embeddings of a pretrained image model.

`files` finds the model, and `network` runs it. `embeddings` has it look at what the `cache` lacks.
`ranking` needs only those numbers, and `judge` words its results.
"""
