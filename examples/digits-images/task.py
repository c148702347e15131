"""A small convolutional classifier on class folders, which resumes after a pre-emption."""

import numpy as np
import torch
from PIL import Image
from safetensors.torch import load_file, save_file
from torch import nn


def read(job):
    images = np.stack([np.asarray(Image.open(file)) for file in job.files])
    labels = [int(file.relative_to(job.root).parts[0]) for file in job.files]
    return torch.tensor(images / 255).float()[:, None].to(job.device), torch.tensor(labels).to(
        job.device
    )


def build(job):
    width = job.config["width"]
    layers = nn.Conv2d(1, width, 3), nn.ReLU(), nn.Flatten(), nn.Linear(36 * width, 10)
    return nn.Sequential(*layers).to(job.device)


@torch.no_grad()
def score(model, x, y):
    logits = model(x)
    accuracy = (logits.argmax(1) == y).float().mean()
    return {"accuracy": accuracy.item(), "loss": nn.functional.cross_entropy(logits, y).item()}


def train(trial):
    x, y = read(trial)
    val = torch.arange(len(x)) % 5 == 0
    model, first = build(trial), 0
    optimizer = torch.optim.Adam(model.parameters(), trial.config["lr"])
    if (checkpoint := trial.scratch / "last.pt").exists():
        first, weights, moments = torch.load(checkpoint)
        model.load_state_dict(weights)
        optimizer.load_state_dict(moments)
    for epoch in range(first, trial.config["epochs"]):
        order = np.random.default_rng([trial.seed, epoch]).permutation(np.flatnonzero(~val))
        for batch in torch.tensor(order).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x[batch]), y[batch]).backward()
            optimizer.step()
        trial.log(epoch, val_loss=score(model, x[val], y[val])["loss"])
        torch.save((epoch + 1, model.state_dict(), optimizer.state_dict()), trial.scratch / "new")
        (trial.scratch / "new").replace(checkpoint)  # so that a kill never leaves half a file
    save_file(model.state_dict(), trial.out / "model.safetensors")
    return {f"val_{name}": value for name, value in score(model, x[val], y[val]).items()}


def evaluate(evaluation):
    model = build(evaluation)
    model.load_state_dict(load_file(evaluation.model / "model.safetensors"))
    return score(model, *read(evaluation))
