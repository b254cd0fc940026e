"""Writes the tiny random models in models/, with what transformers, PEFT and sentence-transformers compute from them.

Run it in this folder, once with transformers 4 and sentence-transformers, and once with transformers 5.
"""

import json
import shutil
import string
import tempfile
from pathlib import Path
from typing import Any, Callable

import peft
import torch
import transformers as tf

Batch = list[dict[str, list[int]]]
Settings = dict[str, Any]

ROOT = Path("models")
COLUMNS = 12  # Only so many logits of a token are kept. The loss depends on the rest.
RATE = 0.05
SIZES = dict(vocab_size=64, hidden_size=16, intermediate_size=24, num_hidden_layers=2, num_attention_heads=4, max_position_embeddings=64)
BERT = dict(SIZES, hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
DECODER = dict(SIZES, num_key_value_heads=2, bos_token_id=1, eos_token_id=2)
LABELS = dict(id2label={0: "red", 1: "green", 2: "blue"}, label2id={"red": 0, "green": 1, "blue": 2})
# With heads of 8 columns, these keep one frequency, blend one and slow two.
LLAMA3 = dict(rope_type="llama3", factor=8.0, low_freq_factor=1.0, high_freq_factor=4.0, original_max_position_embeddings=32)


def randomize(model: torch.nn.Module, only: str = "") -> None:
    """Moves norms and biases off their first values, and makes attention far from uniform."""
    with torch.no_grad():
        for name, p in model.named_parameters():
            if only in name:
                p.normal_(1.0 if "norm" in name.lower() and name.endswith("weight") else 0.0, 0.25)


def make_batch(config: tf.PretrainedConfig, classes: int, lengths: list[int]) -> Batch:
    batch = []
    for i, n in enumerate(lengths):
        ids = torch.randint(3, config.vocab_size, (n,)).tolist()
        if config.pad_token_id is not None and n > 4:
            ids[2] = config.pad_token_id
            if i == 0:
                ids[-1] = config.pad_token_id
        sequence = {"IDs": ids}
        if config.model_type == "bert" and i % 2 == 0:
            sequence["Types"] = [int(j > n // 2) for j in range(n)]
        if classes:
            sequence["Labels"] = [i % classes]
        elif i == 1:
            sequence["Labels"] = [-100] * 3 + ids[3:]
        batch.append(sequence)
    return batch


def inputs(config: tf.PretrainedConfig, batch: Batch) -> dict[str, torch.Tensor]:
    def padded(rows: list[list[int]], value: int) -> torch.Tensor:
        return torch.nn.utils.rnn.pad_sequence([torch.tensor(row) for row in rows], True, value)

    tensors = {
        "input_ids": padded([s["IDs"] for s in batch], config.pad_token_id or 0),
        "attention_mask": padded([[1] * len(s["IDs"]) for s in batch], 0),
        "labels": padded([s.get("Labels", s["IDs"]) for s in batch], -100),
    }
    if config.model_type == "bert":
        tensors["token_type_ids"] = padded([s.get("Types", [0] * len(s["IDs"])) for s in batch], 0)
    return tensors


def flat(x: torch.Tensor) -> list[float]:
    return [round(v, 6) for v in x.flatten().tolist()]


def train(model: torch.nn.Module, loss_of: Callable[[int], torch.Tensor]) -> Settings:
    """Takes four steps of plain SGD, and also records the norm of each parameter's first gradient."""
    model.train()
    optimizer = torch.optim.SGD([p for p in model.parameters() if p.requires_grad], lr=RATE)
    losses, norms = [], {}
    for step in range(4):
        optimizer.zero_grad()
        loss = loss_of(step % 2)
        loss.backward()
        if step == 0:
            for name, p in model.named_parameters():
                if p.requires_grad:
                    for wrapper in ("base_model.model.", "0.auto_model.", ".modules_to_save", ".default"):
                        name = name.replace(wrapper, "")
                    norms[name] = 0 if p.grad is None else round(p.grad.norm().item(), 6)
        optimizer.step()
        losses.append(round(loss.item(), 6))
    return {"Losses": losses, "Norms": norms}


def measure(model: torch.nn.Module, batches: list[Batch]) -> Settings:
    model = model.double().eval()
    first = inputs(model.config, batches[0])
    del first["labels"]
    tokens = first["attention_mask"].bool()
    with torch.no_grad():
        out = model(**first, output_hidden_states=True)
    results = {"Batches": batches, "Hidden": flat(out.hidden_states[-1][tokens][:, :4])}
    if "MaskedLM" in type(model).__name__:
        return results
    results["Logits"] = flat(out.logits if out.logits.dim() == 2 else out.logits[tokens][:, :COLUMNS])
    if out.logits.dim() == 3:
        prompt = torch.tensor([batches[0][1]["IDs"]])
        reply = model.generate(input_ids=prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=16, do_sample=False)
        results["Generated"] = reply[0, prompt.shape[1] :].tolist()
    return results | train(model, lambda i: model(**inputs(model.config, batches[i])).loss)


def write(folder: Path, results: Settings) -> None:
    (folder / "README.md").unlink(missing_ok=True)
    (folder / "expected.json").write_text(json.dumps(results, separators=(",", ":")) + "\n")


def save_model(name: str, cls: type, settings: Settings, dtype: torch.dtype = torch.float32, shard: str = "1GB") -> Path:
    folder = ROOT / name
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(sum(name.encode()))
    model = cls(cls.config_class(**settings))
    randomize(model)
    model.to(dtype).save_pretrained(folder, max_shard_size=shard)
    return folder


def make_batches(model: torch.nn.Module) -> list[Batch]:
    classes = model.config.num_labels if "Classification" in type(model).__name__ else 0
    return [make_batch(model.config, classes, lengths) for lengths in ([13, 7, 1], [5, 19, 2, 9])]


def model_case(name: str, cls: type, settings: Settings, dtype: torch.dtype = torch.float32, shard: str = "1GB") -> None:
    folder = save_model(name, cls, settings, dtype, shard)
    model = cls.from_pretrained(folder, dtype=torch.float32)
    write(folder, measure(model, make_batches(model)))


def adapter_case(base: str, name: str, cls: type, lora: Settings, **head: Any) -> None:
    folder = ROOT / base / name
    torch.manual_seed(sum(name.encode()))
    model = cls.from_pretrained(ROOT / base, dtype=torch.float32, **head)
    batches = make_batches(model)
    task = "SEQ_CLS" if "Classification" in cls.__name__ else "CAUSAL_LM"
    model = peft.get_peft_model(model, peft.LoraConfig(task_type=task, **lora))
    randomize(model, "lora_")
    randomize(model, "modules_to_save")
    model.save_pretrained(folder)
    write(folder, measure(model, batches))


def sentence_case() -> None:
    import sentence_transformers as st

    letters = string.ascii_lowercase + string.digits + string.punctuation
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *("##" + c for c in string.ascii_lowercase)]
    folder = save_model("bert-sentence", tf.BertModel, dict(BERT, vocab_size=128))
    with tempfile.TemporaryDirectory() as scratch:
        plain = shutil.move(folder, Path(scratch) / "plain")
        (Path(plain) / "vocab.txt").write_text("\n".join(words) + "\n")
        tf.BertTokenizerFast.from_pretrained(plain).save_pretrained(plain)
        body = st.models.Transformer(str(plain), max_seq_length=48)
        model = st.SentenceTransformer(modules=[body, st.models.Pooling(16), st.models.Normalize()], device="cpu")
        model.save(str(folder), create_model_card=False)
    model = model.double().eval()
    config = body.auto_model.config

    batch = make_batch(config, 0, [13, 7, 1])
    results: Settings = {"Batches": [batch], "Embeddings": flat(model(inputs(config, batch))["sentence_embedding"]), "Pooled": {}}
    for mode in st.models.Pooling.POOLING_MODES:
        results["Pooled"][mode] = flat(st.models.Pooling(16, mode)(body(inputs(config, batch)))["sentence_embedding"])

    # The second batch has too many tokens to be embedded at once.
    columns = [[make_batch(config, 0, lengths) for _ in range(3)] for lengths in ([4, 9, 2], [30, 41, 25, 38, 33, 36, 29])]
    results["Pairs"] = [[{"Anchor": a, "Positive": p, "Negatives": [n]} for a, p, n in zip(*batch)] for batch in columns]
    loss = st.losses.MultipleNegativesRankingLoss(model)
    write(folder, results | train(model, lambda i: loss([inputs(config, column) for column in columns[i]], None)))


def version4() -> None:
    model_case("bert-masked", tf.BertForMaskedLM, dict(BERT, hidden_act="gelu_new"), torch.float16)
    model_case("bert-classifier", tf.BertForSequenceClassification, dict(BERT, **LABELS))
    sentence_case()
    llama = dict(DECODER, vocab_size=512, head_dim=8, rope_theta=200.0, rope_scaling=LLAMA3, tie_word_embeddings=True, pad_token_id=2)
    model_case("llama", tf.LlamaForCausalLM, llama, torch.bfloat16)
    biased = dict(DECODER, attention_bias=True, mlp_bias=True, hidden_act="gelu", pad_token_id=0, **LABELS)
    model_case("llama-classifier", tf.LlamaForSequenceClassification, biased, torch.bfloat16)
    model_case("mistral", tf.MistralForCausalLM, dict(DECODER, sliding_window=5, head_dim=6), torch.float16, "6KB")
    sliding = dict(use_sliding_window=True, sliding_window=4, max_window_layers=1)
    model_case("qwen2", tf.Qwen2ForCausalLM, dict(DECODER, tie_word_embeddings=True, pad_token_id=0, **sliding))
    model_case("qwen3", tf.Qwen3ForCausalLM, dict(DECODER, head_dim=8, num_key_value_heads=1), torch.bfloat16)

    adapter_case("llama", "lora", tf.LlamaForCausalLM, dict(r=2, lora_alpha=4, target_modules="all-linear"))
    adapter_case("mistral", "lora", tf.MistralForCausalLM, dict(r=3, lora_alpha=2, use_rslora=True, target_modules=r".*\.(q|down)_proj"))
    adapter_case("qwen2", "lora", tf.Qwen2ForCausalLM, dict(r=2, target_modules=["v_proj", "lm_head"], lora_alpha=3))
    patterns = dict(rank_pattern={"up_proj": 1}, alpha_pattern={r"1\.self_attn\.k_proj": 7, "k_proj": 1})
    some = dict(r=2, lora_alpha=2, target_modules=["k_proj", "up_proj", "o_proj"], exclude_modules=["0.self_attn.o_proj"])
    adapter_case("qwen3", "lora", tf.Qwen3ForCausalLM, dict(some, modules_to_save=["q_norm"], **patterns))
    last = dict(r=2, lora_alpha=2, target_modules=["q_proj", "v_proj"], layers_to_transform=[1])
    adapter_case("qwen2", "lora-classifier", tf.Qwen2ForSequenceClassification, last, num_labels=4)
    adapter_case("bert-classifier", "lora", tf.BertForSequenceClassification, dict(r=2, lora_alpha=2, target_modules="all-linear"))
    adapter_case("bert-sentence", "lora-classifier", tf.BertForSequenceClassification, dict(r=2, lora_alpha=2), num_labels=2)


def version5() -> None:
    model_case("v5-bert-classifier", tf.BertForSequenceClassification, dict(BERT, hidden_act="relu", num_labels=2), torch.bfloat16)
    llama = dict(DECODER, head_dim=8, rope_parameters=dict(LLAMA3, rope_theta=200.0))
    model_case("v5-llama", tf.LlamaForCausalLM, llama, torch.bfloat16)
    sliding = dict(use_sliding_window=True, sliding_window=3, layer_types=["sliding_attention", "full_attention"])
    rope = dict(rope_type="linear", factor=2.0, rope_theta=50.0)
    qwen3 = dict(DECODER, head_dim=4, attention_bias=True, tie_word_embeddings=True, rope_parameters=rope, **sliding)
    model_case("v5-qwen3", tf.Qwen3ForCausalLM, qwen3, torch.bfloat16)


if __name__ == "__main__":
    version4() if tf.__version__.startswith("4.") else version5()
