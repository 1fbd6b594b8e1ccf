"""Tiny random models of each family of open_clip's towers, saved as folders that need no network.

`save("siglip", folder)` gives a backbone like SigLIP 2 that takes images of 32 pixels.
"""

import json
import string

import open_clip
import safetensors.torch
import torch

TEXT = {"context_length": 40, "vocab_size": 49408, "width": 32, "heads": 2, "layers": 2}
VIT = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 8, "head_width": 32}
PIECES = TEXT | {"vocab_size": 400, "hf_tokenizer_name": "the/folder"}
SIGLIP_TEXT = PIECES | {
    "context_length": 64,
    "tokenizer_kwargs": {"clean": "canonicalize"},
    "no_causal_mask": True,
    "proj_bias": True,
    "pool_type": "last",
    "norm_kwargs": {"eps": 1e-6},
    "act_kwargs": {"approximate": "tanh"},
}
SMALL = {"img_size": 32, "patch_size": 8, "embed_dim": 48, "depth": 2, "num_heads": 2}
HALVES = {"mean": [0.5] * 3, "std": [0.5] * 3, "resize_mode": "squash"}
MAMMUT_VIT = VIT | {"output_tokens": True, "pool_type": "avg_all", "final_ln_after_pool": True}
COCA_VIT = VIT | {"attentional_pool": True, "attn_pooler_queries": 5, "output_tokens": True}
COCA_TEXT = TEXT | {"embed_cls": True, "output_tokens": True, "width": 48}


def timm(name, pool, projection, size=32, **sizes):
    return {
        "image_size": size,
        "timm_model_name": name,
        "timm_pool": pool,
        "timm_proj": projection,
        "timm_model_kwargs": sizes,
    }


def pair(vision, text, **more):
    return {"embed_dim": 48, "vision_cfg": vision, "text_cfg": text, "custom_text": True} | more


def mammut(**decoder):
    return {
        "embed_dim": 32,
        "vision_cfg": MAMMUT_VIT,
        "multimodal_cfg": TEXT | {"cross_attn_ratio": 2, "proj_type": "none"} | decoder,
    }


SIGLIP_VIT = timm("vit_base_patch16_siglip_224", "map", "none", **SMALL)
# Each is named after the published models that it stands for, or else after what is new in it.
OWN_TEXT = {
    "clip": pair(VIT, TEXT, custom_text=False, quick_gelu=True),
    "resnet": pair({"image_size": 64, "layers": [1, 1, 1, 1], "width": 8}, TEXT, custom_text=False),
    "siglip": pair(SIGLIP_VIT, SIGLIP_TEXT, init_logit_bias=-10),
    "naflex": pair(
        timm("naflexvit_base_patch16_siglip", "map", "none", **SMALL | {"img_size": None}),
        SIGLIP_TEXT | {"width": 48, "proj_type": "none", "proj_bias": False},
    ),
    "clipa": pair(
        VIT | {"no_ln_pre": True, "pool_type": "avg", "final_ln_after_pool": True},
        PIECES
        | {"tokenizer_kwargs": {"strip_sep_token": True}, "pool_type": "last"}
        | {"no_causal_mask": True},
        custom_text=False,
    ),
    "clips": pair(
        VIT | {"ls_init_value": 0.5},
        PIECES | {"tokenizer_mode": "clips", "pool_type": "last", "no_causal_mask": True},
    ),
    "worldwide": pair(VIT, PIECES | {"pool_type": "eos", "eos_id": 1}, custom_text=False),
    "coca": pair(COCA_VIT, COCA_TEXT, multimodal_cfg=TEXT | {"width": 48}),
    "cascade": pair(
        COCA_VIT | {"attentional_pool": "cascade"},
        COCA_TEXT | {"correct_cls_mask": True},
        multimodal_cfg=TEXT | {"width": 48},
    ),
    "mammut": mammut(pool_type="avg_all", use_pad_mask=False),
    "masked mean": mammut(pool_type="avg", use_pad_mask=True),
    "convnext": pair(timm("test_convnext", "", "mlp", 64), TEXT, custom_text=False),
    "eva": pair(timm("eva02_base_patch16_clip_224", "token", None, **SMALL), TEXT),
    "perception": pair(
        timm("vit_pe_core_tiny_patch16_384", "map", None, **SMALL), TEXT | {"ls_init_value": 0.5}
    ),
    "mobileclip": pair(
        timm("fastvit_mci0", "avg", None, 128, layers=(1, 1, 1, 1), embed_dims=(16, 16, 32, 32)),
        TEXT | {"no_causal_mask": True},
    ),
    "hybrid": pair(
        timm("vit_base_mci_224", "token", None, img_size=32, depth=2),
        TEXT | {"no_causal_mask": True, "use_pad_mask": True, "pool_type": "first"},
    ),
    "vitamin": pair(
        timm("vitamin_small_224", "", "linear", img_size=32, depth=1), TEXT | {"qk_norm": True}
    ),
}
OTHER_TEXT = {
    "roberta": pair(VIT, {"hf_pooler_type": "mean_pooler"}),
    "nllb": pair(SIGLIP_VIT, {"hf_pooler_type": "cls_pooler", "hf_proj_type": "linear"}),
    "modern": pair(VIT, PIECES | {"text_arch": "modern", "pool_type": "eos", "eos_id": 1}),
    "modern mammut": mammut(text_arch="modern"),
}
FAMILIES = OWN_TEXT | OTHER_TEXT
ENCODERS = {
    "roberta": {"model_type": "roberta", "hidden_size": 32, "intermediate_size": 64}
    | {"num_hidden_layers": 2, "num_attention_heads": 2, "max_position_embeddings": 80},
    "nllb": {"model_type": "m2m_100", "d_model": 32, "encoder_ffn_dim": 64, "decoder_ffn_dim": 64}
    | {"encoder_layers": 2, "decoder_layers": 1},
}
WORDS = ("photo", "of", "red", "fox", "sea", "lion", "yak", "the")


def save(family, folder):
    """Writes a model of that family, and returns its name as a backbone."""
    architecture = json.loads(json.dumps(FAMILIES[family]))
    folder.mkdir(parents=True, exist_ok=True)
    text = architecture.get("text_cfg", {})
    if family in ENCODERS:
        text |= {"hf_model_name": str(folder), "hf_tokenizer_name": str(folder)}
        sizes = {"vocab_size": 400, "pad_token_id": 0}
        (folder / "config.json").write_text(json.dumps(ENCODERS[family] | sizes))
    like_siglip = text.get("tokenizer_kwargs") == SIGLIP_TEXT["tokenizer_kwargs"]
    if "hf_tokenizer_name" in text:
        _save_tokenizer(folder, starts=not like_siglip)
    config = {"model_cfg": architecture, "preprocess_cfg": HALVES if like_siglip else {}}
    (folder / "open_clip_config.json").write_text(json.dumps(config))
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = open_clip.create_model(f"local-dir:{folder}", pretrained_text=False)
        state = {key: tensor.clone().contiguous() for key, tensor in model.state_dict().items()}
        for key, tensor in state.items():  # so that biases and norms matter
            if tensor.ndim == 1:
                noise = 0.1 * torch.randn(tensor.shape)
                tensor += noise.abs() if "running_var" in key else noise
            elif "trunk" in key and key.endswith("weight"):  # timm's are too faint to show a fault
                tensor.normal_(std=tensor[0].numel() ** -0.5)
    safetensors.torch.save_file(state, folder / "open_clip_model.safetensors")
    return str(folder)


def oracle(backbone):
    """open_clip's own model and tokenizer of a saved folder."""
    name = f"local-dir:{backbone}"
    model = open_clip.create_model(name, require_pretrained=True).eval().requires_grad_(False)
    return model, open_clip.get_tokenizer(name)


def _save_tokenizer(folder, starts):
    """As in SigLIP 2's vocabulary, a word after a space is another piece than a text's first."""
    special = ["<pad>", "<eos>", "<bos>", "<unk>", "<cls>"]
    pieces = [*special, "▁", *string.ascii_letters, *string.digits, *string.punctuation, *WORDS]
    pieces += [f"▁{word}" for word in (*WORDS, *string.ascii_lowercase)]
    frame = ["<bos>", None, "<eos>"] if starts else [None, "<eos>"]
    template = [
        {"SpecialToken": {"id": token, "type_id": 0}}
        if token
        else {"Sequence": {"id": "A", "type_id": 0}}
        for token in frame
    ]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    spaces = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "never", "split": True}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": number, "content": token, "special": True} | flags
            for number, token in enumerate(special)
        ],
        "pre_tokenizer": spaces,
        "decoder": spaces,
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template,
            "pair": [*template, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {
                token: {"id": token, "ids": [special.index(token)], "tokens": [token]}
                for token in ("<bos>", "<eos>")
            },
        },
        "model": {"type": "Unigram", "unk_id": 3, "vocab": [[piece, -1.0] for piece in pieces]},
    }
    roles = {f"{token.strip('<>')}_token": token for token in special} | {"sep_token": "<eos>"}
    config = {"tokenizer_class": "PreTrainedTokenizerFast"} | roles
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
