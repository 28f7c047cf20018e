"""Train a real Stanza model that knows a few sentences, with Stanza's own trainers."""

import json

from stanza.models import lemmatizer, parser, tagger, tokenizer
from stanza.utils.datasets import prepare_tokenizer_data

NOUNS = ["pilots", "bakers", "miners", "nurses", "rockets", "loaves", "tunnels", "wards"]
VERBS = ["launch", "knead", "dig", "visit"]
TEXTS = [f"The {NOUNS[n]} {verb} the {NOUNS[n + 4]}." for n, verb in enumerate(VERBS)]
_SHAPE = [
    ("DET", 2, "det"),
    ("NOUN", 3, "nsubj"),
    ("VERB", 0, "root"),
    ("DET", 5, "det"),
    ("NOUN", 3, "obj"),
    ("PUNCT", 3, "punct"),
]
_NETWORK = {
    "hidden_dim": 32,
    "deep_biaff_hidden_dim": 16,
    "word_emb_dim": 16,
    "tag_emb_dim": 8,
    "num_layers": 1,
    "word_cutoff": 0,
    "dropout": 0,
    "word_dropout": 0,
    "augment_nopunct": 0,
    "optim": "adam",
    "lr": 0.02,
    "max_steps": 60,
    "eval_interval": 60,
} | dict.fromkeys(["no_pretrain", "no_char", "no_second_optim"])


def _block(text):
    forms = [*text[:-1].split(), "."]
    rows = (
        [
            number,
            form,
            form.lower(),
            tag,
            tag,
            "_",
            head,
            relation,
            "_",
            "SpaceAfter=No" if number == 5 else "_",
        ]
        for number, (form, (tag, head, relation)) in enumerate(zip(forms, _SHAPE, strict=True), 1)
    )
    return "".join([f"# text = {text}\n", *("\t".join(map(str, row)) + "\n" for row in rows), "\n"])


def train(folder, scratch):
    gold, plain, labels, multiword, guessed = (
        scratch / name
        for name in ("gold.conllu", "plain.txt", "labels", "mwt.json", "guessed.conllu")
    )
    paragraphs = [TEXTS[turn:] + TEXTS[:turn] for turn in range(len(TEXTS))]
    gold.write_text("".join(_block(text) for paragraph in paragraphs for text in paragraph))
    plain.write_text("".join(" ".join(paragraph) + "\n\n" for paragraph in paragraphs))
    prepare_tokenizer_data.main([*map(str, [plain, gold, "-o", labels, "-m", multiword])])

    files = {"train_file": gold, "eval_file": gold, "output_file": guessed}
    splitting = {
        **dict.fromkeys(["txt_file", "dev_txt_file"], plain),
        **dict.fromkeys(["label_file", "dev_label_file"], labels),
        **dict.fromkeys(["steps", "eval_steps"], 100),
        **dict.fromkeys(["emb_dim", "hidden_dim"], 16),
        **dict.fromkeys(["dropout", "feat_unit_dropout"], 0),
        "mwt_json_file": multiword,
        "dev_conll_gold": gold,
        "conll_file": guessed,
        "lang": "en",
        "batch_size": 4,
        "lr0": 0.02,
        "unit_dropout": 0.05,
    }
    trainers = {
        "tokenize": (tokenizer, splitting),
        "pos": (tagger, files | _NETWORK | {"lang": "en", "composite_deep_biaff_hidden_dim": 8}),
        "lemma": (lemmatizer, files | {"dict_only": None}),
        "depparse": (parser, files | _NETWORK | {"lang": "en", "no_checkpoint": None}),
    }
    for name, (trainer, options) in trainers.items():
        (home := folder / "en" / name).mkdir(parents=True)
        options |= {"shorthand": "en_few", "cpu": None, "save_dir": home, "save_name": "few.pt"}
        trainer.main(
            [
                str(part)
                for key, value in options.items()
                for part in (f"--{key}", value)
                if part is not None
            ]
        )
    english = {name: {"few": {}} for name in trainers} | {
        "packages": {"default": dict.fromkeys(trainers, "few")}
    }
    (folder / "resources.json").write_text(json.dumps({"en": english | {"lang_name": "English"}}))
