"""Fine-tuning and running pretrained models with transformers and PEFT. See ../models.go."""

from pathlib import Path

import peft
import torch
import transformers
from side import Inputs, Outcome, Side
from torch.nn.utils.rnn import pad_sequence

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Write(Side):
    """A call writes the models' folders, with random weights."""

    @torch.inference_mode(False)
    def call(self) -> None:
        def sizes(shape: dict[str, int]) -> dict[str, int]:
            return {
                "vocab_size": shape["Vocabulary"],
                "num_hidden_layers": shape["Layers"],
                "hidden_size": shape["Width"],
                "intermediate_size": shape["Hidden"],
                "num_attention_heads": shape["Heads"],
            }

        folder, encoder, decoder = Path(self.settings["Data"]), self.settings["Encoder"], self.settings["Decoder"]
        torch.manual_seed(1)
        transformers.BertForSequenceClassification(transformers.BertConfig(**sizes(encoder))).save_pretrained(folder / "encoder")
        config = transformers.LlamaConfig(
            **sizes(decoder),
            num_key_value_heads=decoder["KeyHeads"],
            max_position_embeddings=8192,
            tie_word_embeddings=True,
            bos_token_id=0,
            eos_token_id=0,
        )
        model = transformers.LlamaForCausalLM(config)
        model.save_pretrained(folder / "decoder")
        model.bfloat16().save_pretrained(folder / "decoder-bf16")
        lora = peft.LoraConfig(r=8, lora_alpha=16, target_modules="all-linear", task_type="CAUSAL_LM")
        peft.get_peft_model(model.float(), lora).save_pretrained(folder / "adapter", save_embedding_layers=False)


class ModelSide(Side):
    """A side with a model and a batch, which is padded only if it must be."""

    @torch.inference_mode(False)
    def __init__(self, inputs: Inputs, kind: type, dtype: str = "float32") -> None:
        super().__init__(inputs)
        folder, work = Path(self.settings["Data"]), self.settings["Model"]
        self.model = kind.from_pretrained(folder / work["Folder"], dtype=getattr(torch, dtype), attn_implementation="sdpa")
        if work["Adapter"]:
            self.model = peft.PeftModel.from_pretrained(self.model, folder / work["Adapter"], is_trainable=True)
        self.model.eval()
        ids = pad_sequence([torch.tensor(s["IDs"]) for s in work["Batch"]], batch_first=True)
        self.batch = {"input_ids": ids} if ids.all() else {"input_ids": ids, "attention_mask": ids != 0}

    def outcome(self) -> Outcome:
        """Gives a classifier's logits, or those of a language model's last token."""
        logits = self.model(**self.batch).logits
        return {"Sum": [logits[-1, -1] if logits.dim() == 3 else logits]}


class Step(ModelSide):
    @torch.inference_mode(False)
    def __init__(self, inputs: Inputs, autocast: str = "") -> None:
        batch = inputs.settings["Model"]["Batch"]
        if batch[0]["Labels"]:
            super().__init__(inputs, transformers.AutoModelForSequenceClassification)
            self.labels = torch.tensor([s["Labels"][0] for s in batch])
        else:
            super().__init__(inputs, transformers.AutoModelForCausalLM)
            self.labels = self.batch["input_ids"]
        self.model.config.use_cache = False
        self.autocast = bool(autocast)
        self.params = [p for p in self.model.parameters() if p.requires_grad]
        self.optimizer = torch.optim.AdamW(self.params, lr=self.settings["LearningRate"], fused=True)
        self.losses: list[float] = []

    def prepare(self) -> None:
        self.model.train()

    @torch.inference_mode(False)
    def call(self) -> None:
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocast):
            loss = self.model(**self.batch, labels=self.labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.params, 1.0, foreach=True)
        self.optimizer.step()
        self.optimizer.zero_grad()
        self.losses.append(loss.item())

    def note(self) -> str:
        return f"loss from {self.losses[0]:.6f} to {self.losses[-1]:.6f}"


class Embed(ModelSide):
    def __init__(self, inputs: Inputs) -> None:
        super().__init__(inputs, transformers.AutoModel)
        self.model.pooler = None

    def call(self) -> None:
        self.embedding = self.model(**self.batch).last_hidden_state.mean(1)

    def outcome(self) -> Outcome:
        self.call()
        return {"Sum": [self.embedding]}


class Generate(ModelSide):
    """Picks the likeliest tokens in a bare loop, which costs less than generate does."""

    def __init__(self, inputs: Inputs, dtype: str) -> None:
        super().__init__(inputs, transformers.AutoModelForCausalLM, dtype)

    def call(self) -> None:
        ids, cache = self.batch["input_ids"], None
        for _ in range(self.settings["NewTokens"]):
            out = self.model(input_ids=ids, past_key_values=cache, use_cache=True, logits_to_keep=1)
            ids, cache = out.logits.argmax(-1), out.past_key_values
