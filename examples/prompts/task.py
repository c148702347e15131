"""Classifies a review by which of two answers a language model finds likelier after a prompt."""

import csv
import json


def train(trial):
    """Nothing is fitted. The model that is locked is the prompt, with its worked examples."""
    prompt, answers = trial.config["prompt"], trial.config["answers"]
    shots = [
        f"{prompt.format(review=row['review'])} {answers[int(row['positive'])]}\n\n"
        for row in read(trial.files)[: trial.config["shots"]]
    ]
    saved = {"before": "".join(shots), "prompt": prompt, "answers": answers}
    (trial.out / "prompt.json").write_text(json.dumps(saved))
    return {}


def evaluate(evaluation):
    saved, rows = json.loads((evaluation.model / "prompt.json").read_text()), read(evaluation.files)
    texts = [saved["before"] + saved["prompt"].format(review=row["review"]) for row in rows]
    chosen = choose(evaluation.inputs["flan-t5-small"], texts, saved["answers"])
    right = {row["id"]: int(c == int(row["positive"])) for row, c in zip(rows, chosen, strict=True)}
    with evaluation.units.open("w", newline="") as file:
        csv.writer(file).writerows([("id", "accuracy"), *right.items()])
    return {"accuracy": sum(right.values()) / len(right)}


def choose(folder, texts, answers):
    """For each text, the place of the answer whose first token is the likeliest."""
    import torch
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForSeq2SeqLM.from_pretrained(folder).eval()
    start = torch.full((len(texts), 1), model.config.decoder_start_token_id)
    with torch.no_grad():
        inputs = tokenizer(texts, padding=True, return_tensors="pt")
        logits = model(**inputs, decoder_input_ids=start).logits[:, 0]
    return logits[:, [tokenizer(answer).input_ids[0] for answer in answers]].argmax(1).tolist()


def read(files):
    with files[0].open(newline="", encoding="utf-8") as lines:
        return list(csv.DictReader(lines))
