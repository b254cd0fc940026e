"""Opens models in Python, and writes what they compute: open_models.py JOBS RESULTS. Both are JSON files with a list.

A job's Class is one of transformers' Auto classes, or SentenceTransformer. A Model that is no folder is downloaded.
A weight that is missing or left over is an error.
"""

import json
import sys
import warnings
from pathlib import Path
from typing import Any

import huggingface_hub
import peft
import torch
import transformers as tf

Record = dict[str, Any]


def local(name: str) -> str:
    if Path(name).is_dir():
        return name
    wanted = ["*.json", "model.safetensors", "*.jinja", "vocab.txt", "merges.txt"]
    return huggingface_hub.snapshot_download(name, allow_patterns=wanted, ignore_patterns=["onnx/*", "openvino/*", "coreml/*"])


def open_model(job: Record, folder: str) -> torch.nn.Module:
    cls, adapter = getattr(tf, job["Class"]), job["Adapter"]
    if not adapter:
        model, info = cls.from_pretrained(folder, dtype=torch.float32, output_loading_info=True)
        assert not info["missing_keys"] and not (info["unexpected_keys"] and folder == job["Model"]), (folder, info)
        return model
    config = tf.AutoConfig.from_pretrained(adapter if (Path(adapter) / "config.json").exists() else folder)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", message=".*missing adapter keys.*")
        return peft.PeftModel.from_pretrained(cls.from_pretrained(folder, config=config, dtype=torch.float32), adapter)


def run(job: Record) -> Record:
    folder = local(job["Model"])
    if job["Class"] == "SentenceTransformer":
        import sentence_transformers

        return {"Output": sentence_transformers.SentenceTransformer(folder, device="cpu").encode(job["Texts"]).flatten().tolist()}

    model, results = open_model(job, folder).eval(), {}
    if job["Chat"]:
        tokenizer = tf.AutoTokenizer.from_pretrained(folder)
        chat = [{"role": "user", "content": job["Chat"]}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True, return_tensors="pt")
        reply = model.generate(**inputs, max_new_tokens=12, do_sample=False)
        results["Reply"] = tokenizer.decode(reply[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    elif job["Texts"]:
        inputs = tf.AutoTokenizer.from_pretrained(folder)(*job["Texts"], return_tensors="pt")
    else:
        inputs = {"input_ids": torch.tensor([job["IDs"]])}
    if "Classification" in job["Class"]:
        results["Labels"] = [model.config.id2label[i] for i in range(model.config.num_labels)]
    return results | {"Output": model(**inputs)[0][..., :512].flatten().tolist()}


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    Path(sys.argv[2]).write_text(json.dumps([run(job) for job in json.loads(Path(sys.argv[1]).read_text())]))
