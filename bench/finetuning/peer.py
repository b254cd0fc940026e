"""Repeats a job of this folder's Go program in PyTorch, from the folder that it wrote: peer.py JOB FOLDER."""

import json
import resource
import sys
import time
from pathlib import Path
from typing import Any, Callable

import peft
import sentence_transformers as st
import torch
import transformers as tf

Nouns = list[dict[str, Any]]

job, folder = sys.argv[1], Path(sys.argv[2])
recipe = json.loads((folder / "recipe.json").read_text())
length = recipe["MaxLength"]


def batches(nouns: Nouns, size: int) -> list[Nouns]:
    return [nouns[i : i + size] for i in range(0, len(nouns), size)]


def fit(model: torch.nn.Module, loss_of: Callable[[Nouns], torch.Tensor]) -> list[float]:
    trained = [p for p in model.parameters() if p.requires_grad]
    adam = torch.optim.AdamW(trained, lr=recipe["Rate"], fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: 1 - step / recipe["Steps"])
    losses, start = [], time.perf_counter()
    model.train()
    for batch in batches(recipe["Train"], recipe["Batch"]):
        loss = loss_of(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        adam.step()
        adam.zero_grad()
        schedule.step()
        losses.append(loss.item())
    model.eval()
    print(f"{len(losses)} steps in {time.perf_counter() - start:.1f} s")
    return losses


def classify() -> None:
    model = tf.AutoModelForSequenceClassification.from_pretrained(folder / "start")
    tokenizer = tf.AutoTokenizer.from_pretrained(recipe["Model"])

    def logits(nouns: Nouns) -> torch.Tensor:
        glosses = [n["Gloss"] for n in nouns]
        return model(**tokenizer(glosses, padding=True, truncation=True, max_length=length, return_tensors="pt")).logits

    def topics(nouns: Nouns) -> torch.Tensor:
        return torch.tensor([n["Topic"] for n in nouns])

    fit(model, lambda nouns: torch.nn.functional.cross_entropy(logits(nouns), topics(nouns)))
    with torch.no_grad():
        guesses = torch.cat([logits(nouns).argmax(1) for nouns in batches(recipe["Test"], 32)])
    print(f"held-out accuracy {(guesses == topics(recipe['Test'])).float().mean():.4f}")


def match() -> None:
    model = st.SentenceTransformer(recipe["Model"], device="cpu")
    model.max_seq_length = length

    def columns(nouns: Nouns) -> list[list[str]]:
        return [[n["Word"] for n in nouns], [n["Gloss"] for n in nouns]]

    def report(when: str) -> None:
        words, glosses = (model.encode(texts, convert_to_tensor=True) for texts in columns(recipe["Test"]))
        scores = words @ glosses.T
        higher = (scores > scores.diagonal()[:, None]).sum(1)
        print(f"recall at 10 {when}: {(higher < 10).float().mean():.4f}")

    report("before")
    loss = st.losses.CachedMultipleNegativesRankingLoss(model)
    losses = fit(model, lambda nouns: loss([model.tokenize(texts) for texts in columns(nouns)], None))
    print("losses", [round(x, 3) for x in losses])
    report("after")


def define() -> None:
    base = tf.AutoModelForCausalLM.from_pretrained(recipe["Model"], dtype=torch.float32)
    model = peft.PeftModel.from_pretrained(base, folder / "start", is_trainable=True)
    tokenizer = tf.AutoTokenizer.from_pretrained(recipe["Model"])

    def loss_of(nouns: Nouns) -> torch.Tensor:
        ids, labels = [], []
        for n in nouns:
            text = tokenizer(f"{n['Word']}: {n['Gloss']}").input_ids + [tokenizer.eos_token_id]
            ids.append(torch.tensor(text[:length]))
            labels.append(ids[-1].clone())
            labels[-1][: len(tokenizer(f"{n['Word']}:").input_ids)] = -100
        pad = torch.nn.utils.rnn.pad_sequence
        return model(input_ids=pad(ids, True, 0), labels=pad(labels, True, -100), use_cache=False).loss

    losses = fit(model, loss_of)
    ours = json.loads((folder / "losses.json").read_text())
    for name, values in ("gradfold", ours), ("PEFT", losses):
        print(f"{name}: mean loss of the first ten steps {sum(values[:10]) / 10:.4f}, of the last ten {sum(values[-10:]) / 10:.4f}")
    print(f"largest difference in a step's loss {max(abs(a - b) for a, b in zip(ours, losses, strict=True)):.1e}")


torch.manual_seed(0)
{"classify": classify, "match": match, "define": define}[job]()
print(f"peak resident memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss} kB")
