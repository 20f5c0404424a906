"""What the models of the speech_to_text task share: a vocabulary, a config.yaml and a trainer."""

import yaml

from forge import fairseq_kit as kit
from forge.corpus import SENTENCES

TASK = (
    "--task=speech_to_text --criterion=label_smoothed_cross_entropy --max-target-positions=64 "
    "--decoder-layers=2 --decoder-ffn-embed-dim=40 --decoder-attention-heads=4 "
    "--save-dir=/home/someone/secret-project"
)


def make_trainer(folder, flags, data, *, languages=(), sentences=SENTENCES, **unflagged):
    """`data` goes into config.yaml. The subword model's path there is another machine's."""
    folder.mkdir(parents=True)
    pieces = kit.train_sentencepiece(folder, sentences, 200).sp
    symbols = [*map(pieces.id_to_piece, range(3, len(pieces))), *(f"<lang:{n}>" for n in languages)]
    kit.list_symbols(folder / "spm_unigram.txt", symbols)
    subwords = {"bpe": "sentencepiece"}
    subwords["sentencepiece_model"] = "/home/someone/secret-project/sentencepiece.bpe.model"
    data = {"vocab_filename": "spm_unigram.txt", "bpe_tokenizer": subwords, **data}
    if languages:
        data["prepend_tgt_lang_tag"], flags = True, f"{flags} --ignore-prefix-size=1"
    (folder / "config.yaml").write_text(yaml.safe_dump(data))
    return kit.make_trainer(folder, f"{TASK} {flags}", **unflagged)


def make(folder, *arguments, **options):
    trainer = make_trainer(folder, *arguments, **options)
    kit.randomise(trainer.model)
    kit.save(trainer, folder / "model.pt")
    return trainer
