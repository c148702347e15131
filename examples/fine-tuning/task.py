"""Fine-tunes the first blocks of a pretrained vision transformer on 8 × 8 digits."""

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModelForImageClassification

VALIDATION = 200


def train(trial):
    images, labels = read(trial.files[0], trial.device)
    model = AutoModelForImageClassification.from_pretrained(
        trial.inputs["dinov2"], num_labels=10, num_hidden_layers=trial.config["blocks"]
    ).to(trial.device)
    model.config.out_indices = [trial.config["blocks"]]  # it still names the twelfth
    optimizer = torch.optim.AdamW(model.parameters(), lr=trial.config["lr"])
    for epoch in range(trial.config["epochs"]):
        model.train()
        for batch in (VALIDATION + torch.randperm(len(labels) - VALIDATION)).split(32):
            optimizer.zero_grad()
            model(images[batch], labels=labels[batch]).loss.backward()
            optimizer.step()
        metrics = score(model, images[:VALIDATION], labels[:VALIDATION])
        trial.log(epoch, val_loss=metrics["loss"])
    model.save_pretrained(trial.out)
    return {f"val_{name}": value for name, value in metrics.items()}


def evaluate(evaluation):
    model = AutoModelForImageClassification.from_pretrained(evaluation.model)
    return score(model.to(evaluation.device), *read(evaluation.files[0], evaluation.device))


def read(path, device):
    arrays = np.load(path)
    images = torch.tensor(arrays["images"], dtype=torch.float32)[:, None] / 8 - 1
    images = functional.interpolate(images, size=42, mode="bilinear").expand(-1, 3, -1, -1)
    return images.to(device), torch.tensor(arrays["labels"]).to(device)


@torch.no_grad()
def score(model, images, labels):
    output = model.eval()(images, labels=labels)
    return {"loss": output.loss, "accuracy": (output.logits.argmax(1) == labels).float().mean()}
