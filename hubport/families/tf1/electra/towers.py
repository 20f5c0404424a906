"""A generator and a discriminator in one checkpoint, as ELECTRA and ConvBERT train them."""

from dataclasses import dataclass

from hubport.sdk import Draft, SourceError
from hubport.sdk.architectures import bert
from hubport.sdk.rules import Rules, move, repeat
from hubport.sdk.tf1 import GENERATOR, Tf1Checkpoint, heads, layers, within
from hubport.sdk.tf1.config import ACTIVATION, HEADS, LAYERS, Config, Stated
from hubport.sdk.tf1.layers import WORDS, dense, norm, scoped
from hubport.sdk.tf1.model import Encoder

DISCRIMINATOR = "discriminator"
GENERATOR_HEAD, DISCRIMINATOR_HEAD = "generator_predictions", "discriminator_predictions"
TASKS = "task_specific"


@dataclass(frozen=True)
class Tower:
    checkpoint: Tf1Checkpoint
    scope: str
    is_generator: bool
    task_name: str | None
    """Of the fine-tuned head that is meant, if there is any."""

    @classmethod
    def chosen(cls, checkpoint: Tf1Checkpoint) -> "Tower":
        tasks = sorted({name.split("/")[1] for name in checkpoint.matching(f"{TASKS}/*/*")})
        has_own_tower = checkpoint.has(f"{GENERATOR}/encoder/*")
        if not (has_own_tower or checkpoint.has(f"{GENERATOR_HEAD}/*")):
            parts = [DISCRIMINATOR]
        elif checkpoint.tower != GENERATOR and (
            has_own_tower or tasks or checkpoint.has(f"{DISCRIMINATOR_HEAD}/*")
        ):
            parts = [DISCRIMINATOR, GENERATOR]
        else:  # trained with the masked language objective alone, or saved alone
            parts = [GENERATOR]
        part = checkpoint.part or parts[0]
        if part not in parts + tasks:
            raise SourceError(
                f"the checkpoint has no part named {part!r}",
                hint=f"choose with --part: {', '.join(parts + tasks)}",
            )
        if part == GENERATOR:
            return cls(checkpoint, GENERATOR if has_own_tower else checkpoint.tower, True, None)
        if part not in tasks and len(tasks) > 1:
            raise SourceError(
                "the checkpoint was fine-tuned on several tasks",
                hint=f"choose with --part: {', '.join(tasks)}",
            )
        task_name = part if part in tasks else next(iter(tasks), None)
        return cls(checkpoint, checkpoint.tower, False, task_name)

    @property
    def first_layer(self) -> str:
        return within(self.scope, "encoder/layer_0")

    @property
    def embedding_scope(self) -> str:
        """The generator borrows the discriminator's embeddings, unless it has its own."""
        has_own = self.checkpoint.has(within(self.scope, WORDS))
        return self.scope if has_own else self.checkpoint.tower

    @property
    def words(self) -> str:
        return within(self.embedding_scope, WORDS)

    @property
    def width(self) -> int:
        return self.checkpoint.shape(f"{self.first_layer}/attention/output/dense/bias", rank=1)[0]

    def read_config(self, draft: Draft, *, head_size: int | None = None) -> Config:
        """`head_size` is what the family divides the width by, unless hparams.json overrides it."""

        def translate(hparams: Stated) -> Stated:
            stated = {key: hparams.get(key) for key in ("vocab_size", "do_lower_case")}
            if self.embedding_scope != GENERATOR:
                stated[bert.EMBEDDED] = hparams.get(bert.EMBEDDED)
            if head_size and "model_size" in hparams:
                stated[HEADS] = max(1, self.width // head_size)
            if not isinstance(overrides := hparams.get("model_hparam_overrides"), dict):
                return stated
            resized = (bert.WIDTH, bert.INNER, LAYERS, HEADS) if self.scope == GENERATOR else ()
            return stated | {key: value for key, value in overrides.items() if key not in resized}

        own, other = (GENERATOR, DISCRIMINATOR) if self.is_generator else (DISCRIMINATOR, GENERATOR)
        cause = f"the file describes another model, such as --part {other}"
        return Config.read(draft, hparams=translate, other_cause=cause, also=(f"*{own}*.json",))

    def record_sizes(self, config: Config, *, feed_forward: str) -> None:
        inner_bias = f"{self.first_layer}/intermediate/{feed_forward}/bias"
        config.from_shapes(
            embedding_size=self.checkpoint.shape(self.words, rank=2)[1],
            hidden_size=self.width,
            intermediate_size=self.checkpoint.shape(inner_bias, rank=1)[0],
            num_hidden_layers=self.checkpoint.count(within(self.scope, "encoder/layer_")),
        )
        gain = f"{self.first_layer}/output/LayerNorm/gamma"
        layers.record_functions(self.checkpoint, config, inner_bias, gain, usual_gelu="gelu")

    def encoder(self, config: Config, layer: Rules) -> Encoder:
        is_narrow = config[bert.EMBEDDED] != config[bert.WIDTH]
        widening = dense("embeddings_project", "widening") if is_narrow else []
        stack = repeat(config[LAYERS], "encoder/layer_{n}", "layer.{n}", layer, separator="/")
        embeddings = layers.embeddings(self.checkpoint, config, self.embedding_scope)
        rules = [embeddings, scoped(self.scope, "", widening, stack)]
        return Encoder(self.scope, self.words, rules)

    def masked_lm(self, config: Config) -> list[heads.Head]:
        def require_gelu() -> None:
            if config[ACTIVATION] != "gelu":
                config.draft.refusals.add(
                    f"the generator's head uses {config[ACTIVATION]}, "
                    "and that of transformers always applies gelu",
                    hint=heads.ENCODER_ALONE,
                )

        if not (self.is_generator and self.checkpoint.has(f"{GENERATOR_HEAD}/*")):
            return []
        rules: Rules = [
            dense(f"{GENERATOR_HEAD}/dense", "lm.dense"),
            norm(f"{GENERATOR_HEAD}/LayerNorm", "lm.norm"),
            move(f"{GENERATOR_HEAD}/output_bias", "lm.bias"),
            layers.untied_output(self.checkpoint, self.words),
        ]
        return [heads.Head(heads.MASKED_LM, rules, require_gelu)]

    def leftovers(self, head: heads.Head) -> Rules:
        """The other tower and the heads that were not chosen."""
        others = {}
        if head.kind is not heads.MASKED_LM:
            others[f"{GENERATOR_HEAD}/*"] = "the generator's head"
        if head.kind is not heads.DISCRIMINATOR:
            others[f"{DISCRIMINATOR_HEAD}/*"] = "the discriminator's head"
        if self.scope != GENERATOR:
            others[f"{GENERATOR}/*"] = "the generator"
        elif (main := self.checkpoint.tower) != GENERATOR:
            spare = ["encoder", "embeddings_project"]
            spare += ["embeddings"] if self.embedding_scope == GENERATOR else []
            others |= {within(main, f"{name}/*"): "the discriminator" for name in spare}
        return heads.unused(others | {f"{TASKS}/*": "a fine-tuned head"})
