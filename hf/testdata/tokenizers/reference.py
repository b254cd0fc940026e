"""Gives the tests their expected values, from transformers and tokenizers.

    python reference.py             trains the small tokenizers in this folder, and writes expected.json.gz
    python reference.py DIR         writes DIR/expected.json.gz for thousands of lines, and for published tokenizers too

Training breaks ties at random, so the tokenizers and expected.json.gz are committed together.
"""

import gzip
import json
import pathlib
import shutil
import sys
import tempfile
from typing import Any

import huggingface_hub
import texts
from tokenizers import Tokenizer, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

HERE = pathlib.Path(__file__).parent
JSON = dict[str, Any]

PUBLISHED = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "google-bert/bert-base-cased",
    "google-bert/bert-base-multilingual-cased",
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
]
SIZE = 512

QWEN = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA3 = QWEN.replace(r"|\p{N}|", r"|\p{N}{1,3}|")
UPPER, LOWER, LEAD = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]", r"[^\r\n\p{L}\p{N}]?"
TEKKEN = rf"{LEAD}{UPPER}*{LOWER}+|{LEAD}{UPPER}+{LOWER}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
POSSESSIVE = r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}++|\p{N}{1,3}| ?[^\s\p{L}\p{N}]++[\r\n]*+|\s*[\r\n]|\s+(?!\S)|\s+"


def step(kind: str, **fields: object) -> JSON:
    return {"type": kind, **fields}


def byte_level(use_regex: bool = True, add_prefix_space: bool = False) -> JSON:
    return step("ByteLevel", add_prefix_space=add_prefix_space, trim_offsets=False, use_regex=use_regex)


def then_bytes(first: JSON) -> JSON:
    return step("Sequence", pretokenizers=[first, byte_level(use_regex=False)])


def split(regex: str, behavior: str = "Isolated", invert: bool = False) -> JSON:
    return then_bytes(step("Split", pattern={"Regex": regex}, behavior=behavior, invert=invert))


def metaspace(scheme: str, split: bool) -> JSON:
    return step("Metaspace", replacement="▁", prepend_scheme=scheme, split=split)


def replace(old: str, new: str) -> JSON:
    return step("Replace", pattern={"String": old}, content=new)


def bert(**changes: bool) -> JSON:
    return step("BertNormalizer", **{"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True} | changes)


def added(content: str, **flags: bool) -> JSON:
    return {"content": content, "single_word": False, "lstrip": False, "rstrip": False, "normalized": False, "special": True} | flags


def layout(single: str, pair: str, ids: dict[str, int]) -> JSON:
    """Returns a TemplateProcessing step. A part with a prime has the type 1."""

    def parts(template: str) -> list[JSON]:
        named = [(part.rstrip("'"), part.count("'")) for part in template.split()]
        return [{"SpecialToken" if name in ids else "Sequence": {"id": name, "type_id": kind}} for name, kind in named]

    tokens = {name: {"id": name, "ids": [number], "tokens": [name]} for name, number in ids.items()}
    return step("TemplateProcessing", single=parts(single), pair=parts(pair), special_tokens=tokens)


def train(name: str, special: list[str], steps: JSON, config: JSON, template: str = "", **settings: object) -> None:
    """Trains a tokenizer of SIZE tokens, of which the special ones come first, and saves it with its config."""
    model, trainer = models.BPE(), trainers.BpeTrainer(vocab_size=SIZE, special_tokens=special, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    words = steps
    if name == "bert":
        model, trainer = models.WordPiece(unk_token="[UNK]"), trainers.WordPieceTrainer(vocab_size=SIZE, special_tokens=special)
    if name == "llama2":
        trainer = trainers.BpeTrainer(vocab_size=SIZE, special_tokens=special + [f"<0x{b:02X}>" for b in range(256)], limit_alphabet=80)
        words = {"pre_tokenizer": metaspace("always", True)}
    tokenizer = Tokenizer.from_str(json.dumps(json.loads(Tokenizer(model).to_str()) | words))
    tokenizer.train_from_iterator(texts.CORPUS, trainer)
    file = json.loads(tokenizer.to_str()) | {"pre_tokenizer": None} | steps
    file["added_tokens"] = file["added_tokens"][: len(special)]
    file["model"] |= settings
    if name in ("gpt2", "llama2"):  # These have the older form of merges.
        file["model"]["merges"] = [" ".join(pair) for pair in file["model"]["merges"]]
    if settings.get("ignore_merges"):  # Without its merge, a token can be had only as a whole word.
        del file["model"]["merges"][-60:]
    if template:
        config = config | {"chat_template": read_template(template)}
    (HERE / name).mkdir(exist_ok=True)
    write(HERE / name / "tokenizer.json", file)
    write(HERE / name / "tokenizer_config.json", config | {"tokenizer_class": "PreTrainedTokenizerFast"})


def read_template(name: str) -> str:
    return (HERE / "templates" / f"{name}.jinja").read_text(encoding="utf-8")


def write(path: pathlib.Path, value: JSON) -> None:
    path.write_text(json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n", encoding="utf-8")


def train_all() -> None:
    train(
        "bert",
        ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"],
        {
            "truncation": {"max_length": 8, "strategy": "LongestFirst", "stride": 0},
            "padding": {"strategy": {"Fixed": 8}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[PAD]"},
            "normalizer": bert(),
            "pre_tokenizer": step("BertPreTokenizer"),
            "post_processor": layout("[CLS] A [SEP]", "[CLS] A [SEP] B' [SEP]'", {"[CLS]": 2, "[SEP]": 3}),
            "decoder": step("WordPiece", prefix="##", cleanup=True),
        },
        {"model_max_length": 512, "pad_token": "[PAD]", "clean_up_tokenization_spaces": True},
    )
    plain = {"post_processor": byte_level(), "decoder": byte_level()}
    train("gpt2", ["<|endoftext|>"], plain | {"pre_tokenizer": byte_level()}, {"eos_token": "<|endoftext|>", "model_max_length": 1e30})
    train(
        "qwen",
        ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<think>", "</think>"],
        plain | {"normalizer": step("NFC"), "pre_tokenizer": split(QWEN)},
        {"bos_token": None, "eos_token": "<|im_end|>", "pad_token": "<|im_end|>"},
        "chatml",
    )
    begin = "<|begin_of_text|>"
    processors = [byte_level(), layout(f"{begin} A", f"{begin} A {begin}' B'", {begin: 0})]
    train(
        "llama3",
        [begin, "<|end_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"],
        plain | {"pre_tokenizer": split(LLAMA3), "post_processor": step("Sequence", processors=processors)},
        {"bos_token": begin, "eos_token": "<|end_of_text|>", "clean_up_tokenization_spaces": True},
        "headers",
        ignore_merges=True,
    )
    decoders = [replace("▁", " "), step("ByteFallback"), step("Fuse"), step("Strip", content=" ", start=1, stop=0)]
    train(
        "llama2",
        ["<unk>", "<s>", "</s>"],
        {
            "normalizer": step("Sequence", normalizers=[step("Prepend", prepend="▁"), replace(" ", "▁")]),
            "post_processor": layout("<s> A", "<s> A <s>' B'", {"<s>": 1}),
            "decoder": step("Sequence", decoders=decoders),
        },
        {"bos_token": "<s>", "eos_token": added("</s>") | {"__type": "AddedToken"}, "unk_token": "<unk>"},
        "instructions",
        unk_token="<unk>",
        fuse_unk=True,
        byte_fallback=True,
    )


def variants() -> list[tuple[str, str, JSON, JSON]]:
    """Returns for each variant its name, the tokenizer that it starts from, and what changes in its file and its config."""
    flagged = [
        added("<left>", lstrip=True),
        added("<right>", rstrip=True, special=False),
        added("<both>", lstrip=True, rstrip=True, normalized=True),
        added("solo", single_word=True, special=False),
        added("Café", normalized=True, special=False),
        added("<|im_", special=False),
    ]
    more = {"added_tokens_decoder": {str(SIZE + i): token for i, token in enumerate(flagged)}}
    normalizers = {kind: step(kind) for kind in ["NFD", "NFKC", "NFKD", "Lowercase", "StripAccents"]} | {
        "Strip": step("Strip", strip_left=True, strip_right=True),
        "Replace": step("Replace", pattern={"Regex": " {2,}"}, content="_"),
        "cased": bert(lowercase=False),
        "accents kept": bert(strip_accents=False),
        "not cleaned": bert(clean_text=False, handle_chinese_chars=False),
    }
    splits = {kind: then_bytes(step(kind)) for kind in ["Whitespace", "WhitespaceSplit", "Punctuation"]} | {
        "SmolLM2": step("Sequence", pretokenizers=[step("Digits", individual_digits=True), byte_level()]),
        "numbers": then_bytes(step("Digits", individual_digits=False)),
        "Tekken": split(TEKKEN),
        "possessive": split(POSSESSIVE),
        "other syntax": split(r"^\w{2}|[a-f\x{4E00}-\u9fff-]+?\.|(?<=\d)\W|(?:th)+|[^\w\s]{2}|.$"),
    }
    for behavior in ["Removed", "Isolated", "Contiguous", "MergedWithPrevious", "MergedWithNext"]:
        splits |= {behavior: split("[ ,e-]", behavior), f"{behavior} inverted": split("[a-z]{1,2}", behavior, True)}
    ends = {"cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    left = {"max_length": 8, "strategy": "LongestFirst", "stride": 0, "direction": "Left"}
    mistral = {"normalizer": None, "pre_tokenizer": metaspace("first", False)}
    return [
        *[(name, name, {}, {}) for name in ["bert", "gpt2", "qwen", "llama3", "llama2"]],
        *[(f"{name} with flags", name, {}, more) for name in ["bert", "qwen", "llama2"]],
        *[(name, "gpt2", {"normalizer": normalizer}, {}) for name, normalizer in normalizers.items()],
        *[(name, "gpt2", {"pre_tokenizer": splitter}, {}) for name, splitter in splits.items()],
        ("prefix space", "gpt2", {}, {"add_prefix_space": True}),
        ("tokens of the config", "gpt2", {}, {"bos_token": "<s>", "pad_token": "the", "additional_special_tokens": ["[MASK]"]}),
        ("thinking", "qwen", {}, {"chat_template": [{"name": "default", "template": read_template("thinking")}]}),
        ("Mistral", "llama2", mistral, {}),
        ("always a space", "llama2", mistral | {"pre_tokenizer": metaspace("always", True), "decoder": metaspace("always", True)}, {}),
        ("never a space", "llama2", mistral | {"pre_tokenizer": metaspace("never", True), "decoder": metaspace("never", True)}, {}),
        ("unknowns fused", "llama2", {"model": {"byte_fallback": False}}, {}),
        ("unknowns apart", "llama2", {"model": {"byte_fallback": False, "fuse_unk": False}}, {}),
        ("unknowns dropped", "llama2", {"model": {"byte_fallback": False, "unk_token": None}}, {"chat_template": None}),
        ("BertProcessing", "bert", {"post_processor": step("BertProcessing", **ends)}, {}),
        ("RobertaProcessing", "bert", {"post_processor": step("RobertaProcessing", **ends, trim_offsets=False, add_prefix_space=False)}, {}),
        ("cut at the left", "bert", {}, {"truncation_side": "left"}),
        ("cut at the left by its file", "bert", {"truncation": left}, {}),
        ("bare", "bert", {"post_processor": None, "decoder": None}, {}),
    ]


def changed(base: pathlib.Path, file: JSON, config: JSON) -> PreTrainedTokenizerFast:
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(shutil.copytree(base, name, dirs_exist_ok=True))
        stored = json.loads((base / "tokenizer.json").read_bytes())
        write(folder / "tokenizer.json", stored | file | {"model": stored["model"] | file.get("model", {})})
        write(folder / "tokenizer_config.json", json.loads((base / "tokenizer_config.json").read_bytes()) | config)
        return PreTrainedTokenizerFast.from_pretrained(folder)


def results(tokenizer: PreTrainedTokenizerFast, lines: list[str], chats: list[list[dict[str, str]]]) -> JSON:
    if isinstance(tokenizer.backend_tokenizer.model, models.BPE):
        tokenizer.clean_up_tokenization_spaces = False  # Transformers 5 does this by itself.
    ids = [tokenizer(line).input_ids for line in lines]
    neighbours = list(zip(lines, lines[1:]))[: len(lines) // 10 + 8]
    pairs = [tokenizer(a + ".", b + ".", truncation=True, max_length=15, return_token_type_ids=True) for a, b in neighbours]
    found: JSON = {
        "ids": ids,
        "decoded": [tokenizer.decode(row, skip_special_tokens=True) for row in ids],
        "reversed": [tokenizer.decode(row[::-1], skip_special_tokens=True) for row in ids],
        "cut": [tokenizer(line, truncation=True, max_length=15).input_ids for line, _ in neighbours],
        "pairs": [{"ids": pair.input_ids, "types": pair.token_type_ids} for pair in pairs],
    }
    if tokenizer.chat_template:
        masks = "generation %}" in tokenizer.get_chat_template() or "generation -%}" in tokenizer.get_chat_template()
        rendered = [tokenizer.apply_chat_template(chat, return_dict=True, return_assistant_tokens_mask=masks) for chat in chats]
        found["chats"] = [{"ids": chat["input_ids"], "mask": chat.get("assistant_masks")} for chat in rendered]
        found["prompts"] = [tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"] for chat in chats]
    return found


def main() -> None:
    thorough = len(sys.argv) > 1
    if not thorough:
        train_all()
    lines, chats = (texts.lines(3000), texts.chats(200)) if thorough else (texts.lines(40), texts.chats(12))
    cases = []
    for name, base, file, config in variants():
        count = len(lines) if name == base else 500
        found = results(changed(HERE / base, file, config), lines[:count], chats)
        cases.append({"name": name, "base": base, "file": file, "config": config} | found)
    for name in PUBLISHED if thorough else []:
        folder = huggingface_hub.snapshot_download(name, allow_patterns=["tokenizer*.json", "special_tokens_map.json", "config.json"])
        cases.append({"name": name} | results(PreTrainedTokenizerFast.from_pretrained(folder), lines, chats))
    data = json.dumps({"lines": lines, "chats": chats, "cases": cases}, ensure_ascii=False, separators=(",", ":"))
    (pathlib.Path(sys.argv[1] if thorough else HERE) / "expected.json.gz").write_bytes(gzip.compress(data.encode(), mtime=0))


if __name__ == "__main__":
    main()
