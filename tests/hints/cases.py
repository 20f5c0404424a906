"""A line for each hint that names a flag: a source, how it is spoilt, and what the user does then.

A source is `FORGE_MODULE/NAME`, or `CLASSIFIER` for a transformers folder. In the flags, `{source}`
is the spoilt copy, `{original}` the folder as it was forged, and `@NAME` one of the original's files
under a name that says nothing.
"""

# ruff: noqa: E501

import torch

from hubport.mapping.operations import row_range
from tests.hints.changes import (
    REPO,
    as_read,
    as_state_dict,
    converted,
    copy,
    edit,
    layer_in,
    more_variables,
    on_hub,
    options,
    patching,
    saved,
    stating,
    variables,
    with_bytes,
    without,
    write,
)


class Case:
    """`then` replaces the flags that were given at `first`. A list has several ways forward."""

    def __init__(self, source, *changes, first="", then="", command="inspect {source}"):
        self.source, self.changes, self.first, self.command = source, changes, first, command
        self.then = [then] if isinstance(then, str) else then

    def __str__(self):
        return f"{self.source}: {self.first} -> {self.then[0]}".replace(
            "@", ""
        )  # xdist's separator


CLASSIFIER = "classifier"
XLMR, ROBERTA, TWO_HEADS = (f"fairseq_roberta/{n}" for n in ("xlmr", "classifier", "two-heads"))
FSMT, MBART = "fairseq_translation/fsmt", "fairseq_translation/mbart"
RUN, TAGS = "fairseq_run/run", "fairseq_translation/tags-for-eos"
XGLM, CTC = "fairseq_language_model/xglm", "fairseq_wav2vec2/version-0.10-ctc"
BERT, TF1_CLASSIFIER = "tf1_bert/bert", "tf1_bert/bert-classifier"
ELECTRA, ELECTRA_TASKS = "tf1_electra/electra", "tf1_electra/electra-tasks"
COLBERT, DNN = "colbert_models/bert", "colbert_models/v1"
MMS, OPT, MODERNBERT = "fairseq_mms/languages", "fairseq_opt/megatron", "pylate_models/modernbert"

PIECES, CONFIG, METADATA = "sentencepiece.bpe.model", "config.json", "artifact.metadata"
NONE, ALONE, BASE = "--tokenizer none", "--task feature-extraction", "--base {original}"
V1_BASE = "--tokenizer {original}/../v1-base"
CONVERT = "convert {source} {out}"
PUBLISH = f"publish {REPO} --from {{source}} --no-verify --allow-unverified"

NO_GRAPH, NO_FAST = without("model.ckpt.meta"), without("tokenizer.json")
BARE, MODULES, NO_CLASS = (
    as_state_dict(),
    write("modules.json", "[]"),
    stating(CONFIG, architectures=None),
)
DENSE = layer_in("1_Dense/model.safetensors", 4, 16)
PYLATE = stating(SETTINGS := "config_sentence_transformers.json", model_type="ColBERT")
SETTLED = "extends: bert\nrename:\n" + "".join(
    f"  bert/encoder/layer_{n}/attention/self/{old}: bert/encoder/layer_{n}/attention/self/{new}\n"
    for n in range(2)
    for old, new in (("first", "query"), ("second", "key"))
)
MORE = "".join(f"more{n} 1\n" for n in range(99))


def given(name):
    return [f"--tokenizer @{name}", NONE]


def longer(name):
    return edit(name, lambda text: text + (MORE if "dict" in name else MORE.replace(" 1", "")))


def in_russian(alter):
    return as_read(lambda content: alter(content["adapter"]["rus"]))


def twice(tensors, mark="/"):
    return {f"{top}{mark}{name}": tensors[name] for top in "ab" for name in tensors}


def nameless(tensors):
    return {n.replace("query", "first").replace("key", "second"): tensors[n] for n in tensors}


def one_output(tensors):
    return {name: each[:1] if "classifier" in name else each for name, each in tensors.items()}


def numbered(text):
    return "".join(f"{number} 1\n" for number in range(text.count("\n")))


# fmt: off
CASES = [
    # Any family
    Case(XLMR, without("dict.txt"), then=given("dict.txt")),
    Case(XLMR, without("dict.txt"), write("a/dict.txt", "a 1"), write("b/dict.txt", "b 1"), then="--tokenizer @dict.txt"),
    Case(BERT, first="--tokenizer {original}/model.ckpt.index"),
    Case(CLASSIFIER, first="--labels a,b", then="--labels x,y,z"),
    Case(CLASSIFIER, first="--labels c,b,a"),
    Case(CLASSIFIER, first="--task translation", then="--task text-classification"),
    Case(CLASSIFIER, stating(CONFIG, layer_norm_eps=float("nan")), then="--set layer_norm_eps=1e-12"),
    Case(XLMR, write("broken.py", "1 / 0"), first="--plugin {source}/broken.py"),
    Case(XLMR, write("repo/__init__.txt", ""), write("plugin/__init__.py", ""), first="--user-dir {source}", then="--user-dir {source}/plugin"),
    Case(XLMR, first="--weights ema"),
    Case(XLMR, first="--average"),
    Case(RUN, then="--average"),
    Case(RUN, without("checkpoint1.pt", "checkpoint2.pt", "checkpoint3.pt", "checkpoint_best.pt"), copy("checkpoint_last.pt", "checkpoint9.pt"), saved(lambda s: s["model"].popitem(), "checkpoint9.pt"), first="--average"),
    Case(XLMR, saved(lambda s: s["extra_state"].update(ema={"encoder.lm_head.bias": torch.ones(1)})), first="--weights ema"),
    Case(XLMR, converted(plugin={"name": "a.py", "family": "a", "files": {}}), command="verify {source}/converted", first="--from {original}"),
    Case(XLMR, converted(user_dir={"name": "a", "files": {}}), command="verify {source}/converted", first="--from {original}"),
    Case(CLASSIFIER, converted(), as_state_dict(lambda state: {"init_kwargs": {}, "model_state_dict": state}), command="verify {source}/converted --from {source}/model.pt", then="--class torch.nn:Identity"),
    Case(XLMR, saved(lambda s: s["model"]["encoder.lm_head.bias"].fill_(1e9)), command=f"{CONVERT} --no-verify", first="--dtype float16"),
    Case(XLMR, command=CONVERT, first="--device cuda:99", then="--device auto --no-verify"),
    Case(XLMR, patching("hubport.parity.memory.available", lambda: 0), command=CONVERT, then="--no-verify"),
    Case(XLMR, command="verify {source}", first="--task fill-mask", then="--task fill-mask --from {out}"),
    Case(XLMR, command=CONVERT, first="--reference-python {out}/none", then="--no-verify"),
    Case(XLMR, command="verify {source}", then="--from {out}"),
    Case("tf1_renamed/bert/1", then="--as bert"),
    Case(BERT, NO_GRAPH, variables(nameless), write("settled.yaml", SETTLED), first="--as bert", then="--mapping {source}/settled.yaml"),
    Case(BERT, command="map {source} --as bert", first="--output {source}/vocab.txt", then="--output {out}"),
    # fairseq
    Case(XLMR, longer("dict.txt"), then=given("dict.txt")),
    Case(XLMR, without(PIECES), then=given(PIECES)),
    Case(XLMR, edit("dict.txt", lambda text: text.replace(" ", "▁x ")), then=given("dict.txt")),
    Case(XLMR, options("bpe", _name="bytes"), then=NONE),
    Case(XLMR, options("bpe", _name="sentencepiece"), edit("dict.txt", numbered), then=NONE),
    Case(XLMR, options("tokenizer", _name="nltk"), then="--set moses=false"),
    Case(XLMR, options(encoder_attention_heads=None), then="--set num_attention_heads=4"),
    Case(XLMR, first="--task text-classification", then="--task fill-mask"),
    Case(XLMR, options("task", _name="legacy_masked_lm"), then=NONE),
    Case(XLMR, saved(lambda s: s["model"].update({"tagger.weight": torch.ones(2)})), then=["--task fill-mask", "--drop tagger"]),
    Case("fairseq_roberta/relu", then=ALONE),
    Case("fairseq_subwords/fastbpe", edit("bpe.codes", lambda text: "".join(text.splitlines(True)[::-1])), then=NONE),
    Case("fairseq_roberta/published-gpt2", on_hub(), then="--tokenizer {original}/../classifier"),
    Case("fairseq_roberta/published-gpt2", patching("huggingface_hub.hf_hub_download", lambda *_, **__: __file__), then="--tokenizer {original}/../classifier"),
    Case(ROBERTA, without("encoder.json"), then=given("encoder.json")),
    Case(ROBERTA, options("tokenizer", _name="moses"), then="--set moses=false"),
    Case(ROBERTA, options(pooler_activation_fn="relu"), then=ALONE),
    Case(TWO_HEADS, then="--part topics"),
    Case("fairseq_subwords/fastbpe", edit("dict.txt", lambda text: text.replace("@@", "++")), then=NONE),
    Case("fairseq_translation/marian", options(source_lang=None, target_lang=None), copy("dict.de.txt", "dict.fr.txt"), edit("dict.fr.txt", lambda text: "x" + text), then="--set source_lang=de --set target_lang=en"),
    Case(FSMT, options(source_lang="de", target_lang="en"), first="--set source_lang=en --set target_lang=de"),
    Case(MBART, first="--set source_lang=xx", then="--set source_lang=de"),
    Case(MBART, first="--set langs=xx,yy"),
    Case(MBART, options(langs=None), then="--set langs=de,en,fr"),
    Case(MBART, edit("dict.fr.txt", lambda text: "".join(text.splitlines(True)[::-1])), then=NONE),
    Case(TAGS, without("order.txt"), then="--tokenizer @order.txt"),
    Case("fairseq_translation/bart-classifier", options(layernorm_embedding=False), saved(lambda s: [s["model"].pop(n) for n in list(s["model"]) if "layernorm_embedding" in n]), then="--task text-generation"),
    Case(XGLM, options("task", _name="multilingual_language_modeling", add_bos_token=True, langs="de,en"), first="--set source_lang=xx", then="--set source_lang=de"),
    Case("fairseq_language_model/opt-post-norm", first="--dtype float16"),
    Case(CTC, options(w2v_args=None), then="--set num_attention_heads=4 --set conv_stride=[5,2,2] --set do_stable_layer_norm=false"),
    Case(CTC, longer("dict.ltr.txt"), then=given("dict.ltr.txt")),
    Case(CTC, edit("dict.ltr.txt", lambda text: "<unk> 1 #fairseq:overwrite\n" + text.partition("\n")[2]), then=NONE),
    Case(CTC, options("criterion", remove_bpe="wordpiece"), then=NONE),
    # TensorFlow
    Case(BERT, longer("vocab.txt"), then=given("vocab.txt")),
    Case(BERT, write("vocab.txt", "a\nb\n"), then=given("vocab.txt")),
    Case(BERT, first="--part generator"),
    Case(BERT, first="--labels a,b"),
    Case(BERT, first="--set num_attention_heads=5", then="--set num_attention_heads=4"),
    Case(BERT, stating("bert_config.json", num_hidden_layers=3), then="--set num_hidden_layers=2"),
    Case(BERT, NO_GRAPH, stating("bert_config.json", hidden_act="snake"), then="--set hidden_act=gelu"),
    Case(BERT, NO_GRAPH, stating("bert_config.json", layer_norm_eps="small"), then="--set layer_norm_eps=1e-12"),
    Case(BERT, NO_GRAPH, variables(twice), then="--part a/bert"),
    Case(TF1_CLASSIFIER, NO_GRAPH, then=["--task text-classification", "--task token-classification"]),
    Case(TF1_CLASSIFIER, more_variables({"hidden/kernel": (32, 32), "hidden/bias": (32,)}), then=ALONE),
    Case("tf1_bert/bert-mean-pooled", then=ALONE),
    Case("tf1_albert/albert", with_bytes("30k-clean.model", b"[CLS]", b"[XXX]"), then=given("30k-clean.model")),
    Case(ELECTRA, NO_GRAPH, then="--set num_attention_heads=4"),
    Case(ELECTRA, first="--part critic", then="--part generator"),
    Case(ELECTRA, first="--part generator --set hidden_act=relu", then=f"--part generator --set hidden_act=relu {ALONE}"),
    Case(ELECTRA_TASKS, first="--part mnli --set hidden_act=tanh", then=f"--part mnli --set hidden_act=tanh {ALONE}"),
    Case(ELECTRA_TASKS, then="--part mnli"),
    Case("tensorflow_objects/hub", patching("hubport.families.keras.model_garden.graph.ForwardPass.activation", lambda *_: None), then="--set hidden_act=gelu"),
    Case("tf1_pegasus/pegasus", first="--labels a,b"),
    Case("tf1_pegasus/pegasus", first="--set max_position_embeddings=1", then="--set max_position_embeddings=64"),
    Case("tf1_pegasus/pegasus", variables(lambda old: old | {"embeddings/weights": row_range(old["embeddings/weights"], 0, 200)}), then=NONE),
    Case("tf1_funnel/full", first="--part generator"),
    Case("tf1_funnel/full", first="--labels a,b"),
    Case("tf1_funnel/full", edit("vocab.uncased.txt", lambda text: text.replace("[unused0]", "a")), then=NONE),
    Case("tf1_funnel/classifier", more_variables({"model/rte/logit/kernel": (32, 2), "model/rte/logit/bias": (2,)}), then="--drop rte/*"),
    Case("tf1_funnel/conditional-end", then=ALONE),
    Case("tf1_t5/t5", first="--labels a,b"),
    Case("tf1_t5/t5", write("operative_config.gin", "Vocabulary.extra_ids = 1"), then=NONE),
    Case("tf1_t5/t5", with_bytes("sentencepiece.model", b"<pad>\x15\0\0\0\0\x18\x03", b"<pad>\x15\0\0\0\0\x18\x01"), then=given("sentencepiece.model")),
    Case("tf1_xlnet/xlnet", command=CONVERT, first="--dtype bfloat16", then="--no-verify"),
    Case("tf1_xlnet/xlnet", with_bytes("spiece.model", b"<cls>", b"<xxx>"), then=given("spiece.model")),
    Case("tf1_xlnet/xlnet-classifier", more_variables({"start_logits/dense/kernel": (16, 1)}), then=ALONE),
    Case("tf1_xlnet/xlnet-classifier", more_variables({"model/rte/logit/kernel": (16, 2), "model/rte/logit/bias": (2,)}), then="--part rte"),
    Case("tf1_xlnet/xlnet-classifier", first="--set summary_type=attn", then="--set summary_type=last"),
    Case("tf1_variants/variants-heads", then="--part mood"),
    Case("tf1_variants/variants-heads", first=f"--part mood {ALONE}", then=ALONE),
    Case("tf1_variants/variants-albert-zh", command=CONVERT, first="--dtype float16", then="--dtype float16 --no-verify"),
    Case("tf1_variants/variants-sentencepiece", write("wiki.vocab", "a"), then=NONE),
    Case("tf1_bigbird/bigbird", with_bytes("gpt2.model", b"[CLS]", b"[BOS]"), then=[NONE, "--tokenizer @gpt2.model"]),
    Case("tf1_bigbird/bigbird-classifier", command=CONVERT, first="--dtype float16", then="--dtype float16 --no-verify"),
    Case("keras_variants/hidden", then=ALONE),
    Case("keras_variants/own-pooler", patching("hubport.families.keras.model_garden.dense_layers.TracedLayer.activation", "Relu"), then=ALONE),
    Case("keras_variants/wrapped", then=ALONE),
    Case("keras_variants/parallel", then="--part topic"),
    Case("keras_variants/towers", then="--part discriminator"),
    Case("keras_variants/towers", first="--part generator", then="--part generator --set num_attention_heads=2"),
    Case("keras_dozen/bert", without(CONFIG), then="--tokenizer {original}"),
    Case("keras_dozen/bert", stating(CONFIG, architectures=["BertForQuestionAnswering"]), then=ALONE),
    Case("keras_dozen/gpt2", stating("generation_config.json", max_new_tokens=-1), then="--set max_new_tokens=9"),
    Case("flax_variants/llama", stating(CONFIG, rope_theta=5e5), then="--set rope_theta=10000"),
    # transformers' folders and state dicts
    Case(CLASSIFIER, without(CONFIG), then=BASE),
    Case(CLASSIFIER, stating(CONFIG, model_type=None), then="--set model_type=bert"),
    Case(CLASSIFIER, stating(CONFIG, architectures=["Ours"]), then="--task text-classification"),
    Case(CLASSIFIER, NO_CLASS, then="--task text-classification"),
    Case(CLASSIFIER, longer("vocab.txt"), then=given("vocab.txt")),
    Case(CLASSIFIER, write("tokenizer.json", "{}"), then=given("vocab.txt")),
    Case(CLASSIFIER, MODULES, DENSE, then=ALONE),
    Case(CLASSIFIER, MODULES, DENSE, PYLATE, then=ALONE),
    Case(CLASSIFIER, NO_CLASS, layer_in("linear.pt", 4, 16), then=ALONE),
    Case(CLASSIFIER, BARE, without(CONFIG), then=BASE),
    Case(CLASSIFIER, BARE, write(CONFIG, '{"lr": 0.1}'), then=BASE),
    Case(CLASSIFIER, BARE, write(CONFIG, '{"model_type": "gpt2", "n_layer": 1}'), then=BASE),
    Case(CLASSIFIER, as_state_dict(one_output), then=BASE),
    Case(CLASSIFIER, as_state_dict(lambda state: twice(state, ".")), then="--part b"),
    Case(CLASSIFIER, as_state_dict(lambda state: state | {"scale": torch.ones(1)}), then="--task text-classification"),
    Case(CLASSIFIER, BARE, stating(CONFIG, vocab_size=9), first="--base {source}", then=[f"--base {{source}} {each}" for each in given("vocab.txt")]),
    # ColBERT
    Case(COLBERT, stating(CONFIG, hidden_size=None), then="--set hidden_size=32"),
    Case(COLBERT, stating(METADATA, dim=7), then="--set dim=16"),
    Case(COLBERT, stating(METADATA, doc_maxlen=9999), then="--set doc_maxlen=40"),
    Case(COLBERT, stating(METADATA, doc_maxlen="long"), then="--set doc_maxlen=40"),
    Case(COLBERT, stating(METADATA, interaction="flipr"), then="--set interaction=colbert"),
    Case(COLBERT, NO_FAST, longer("vocab.txt"), then="--tokenizer @vocab.txt"),
    Case(COLBERT, NO_FAST, edit("vocab.txt", lambda text: "first\n" + text), then="--tokenizer @vocab.txt"),
    Case(COLBERT, NO_FAST, write("vocab.txt", "a\n"), without("tokenizer_config.json"), then="--tokenizer @vocab.txt"),
    Case(DNN, saved(lambda s: s.update(arguments={"model": "/their/base"})), then=V1_BASE),
    Case(DNN, saved(lambda s: s.update(arguments={"model": REPO})), on_hub({CONFIG: "{}"}), then=V1_BASE),
    Case(MODERNBERT, stating(SETTINGS, query_length=48), then="--set query_maxlen=35"),
    Case(MODERNBERT, stating(SETTINGS, prompts={"query": "search: "}), then=ALONE),
    Case(MODERNBERT, stating(SETTINGS, query_prefix=""), then=ALONE),
    Case(MODERNBERT, stating("1_Dense/config.json", bias=True), then=ALONE),
    # Forks of fairseq, and its later models
    Case("fairseq_mms/stacked", then="--part 2"),
    Case(MMS, first=ALONE, then=f"{ALONE} --part eng"),
    Case(MMS, as_read(lambda content: content["cfg"]["model"].update(blank_weight=1.0)), then="--part eng"),
    Case(MMS, in_russian(lambda own: own["model"].pop("w2v_encoder.proj.weight")), then="--part rus"),
    Case(MMS, in_russian(lambda own: own.pop("task_state")), then=NONE),
    Case(MMS, in_russian(lambda own: own["task_state"]["target_dictionary"].state["symbols"].append("я")), then=NONE),
    Case(OPT, edit("gpt2-vocab.json", lambda text: text.replace("<s>", "<S>")), then=given("gpt2-vocab.json")),
    Case(OPT, stating("gpt2-vocab.json", more=999), then=given("gpt2-vocab.json")),
    Case("fairseq_xmod/base", first="--set default_language=sw_KE", then="--set default_language=de_DE"),
    Case("fairseq_s2t/multilingual", then="--set target_lang=fr"),
    # Publishing
    Case(XLMR, on_hub(), command=f"publish {REPO}", then="--from {source} --no-verify --allow-unverified"),
    Case(XLMR, on_hub({"model.pt": b"", "model.safetensors": b""}), command=f"publish {REPO}", then="--replace"),
    Case(XLMR, on_hub(), command=f"publish {REPO} --from {{source}} --no-verify", then="--allow-unverified"),
    Case(XLMR, on_hub(), command=PUBLISH, first="--private"),
    Case(XLMR, on_hub(discussions_disabled=True), command=PUBLISH, then="--direct"),
    Case(XLMR, on_hub(user={}), command=PUBLISH, first="--direct"),
    Case(XLMR, on_hub(user={"scopes": {"global": ["discussion.write"]}}), command=PUBLISH, first="--direct"),
    Case(XLMR, on_hub({"added_tokens.json": "{}"}), command=PUBLISH, then="--replace"),
    Case(XLMR, on_hub(), command=f"verify {REPO} --comment", then="--pr 1"),
    Case(XLMR, command=f"{CONVERT} --fingerprint", then=f"--model {REPO}"),
]
# fmt: on

NOT_FOLLOWED = {
    ("pull/hub.py", "hf download"): "the flag is another program's",
    ("pipeline/releasing.py", "converts it again to compare"): "the way forward is another command",
    ("reference/process.py", "a larger machine"): "a reference has to run out of memory",
    ("reference/process.py", "needs a fork"): "a reference has to crash",
    ("reference/runtimes.py", "package index"): "a runtime's installation has to fail",
}
"""The hints that no case follows, by their file and some of their words, and why."""
