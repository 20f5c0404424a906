"""data2vec text, whose code lies among fairseq's examples."""

from __future__ import annotations

from typing import Any

from hubport.families.fairseq.roberta.reference import Roberta
from hubport.reference.workers import devices
from hubport.reference.workers.fairseq import setup
from hubport.reference.workers.kit import serve

NAME = "data2vec_text"
_PRETRAINING = ("encoder.regression_head.", "encoder.lm_head.", "encoder.target_model.")


class Data2Vec(Roberta):
    def load(self, state: dict[str, Any], task: Any, weights: dict[str, Any]) -> tuple[Any, Any]:
        from omegaconf import OmegaConf

        setup.import_example("data2vec", NAME, self.request.get("user_dir"))
        transformer = OmegaConf.to_container(state["cfg"]["model"]["transformer"], resolve=True)
        length = transformer["max_source_positions"]
        options = {"transformer": transformer, "max_positions": length, "ema_anneal_end_step": 0}
        config = OmegaConf.create({"_name": NAME, "load_checkpoint_heads": True, **options})
        model = setup.build_model(task, config)
        # Loading reads `target_model`, which the released code never sets.
        model.encoder.regression_head = model.encoder.target_model = None
        kept = {name: each for name, each in weights.items() if not name.startswith(_PRETRAINING)}
        return setup.load_into(model, kept), config.transformer


if __name__ == "__main__":
    serve(devices.on_device(Data2Vec))
