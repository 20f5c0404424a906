"""The model folders of tiny BERT runs with a moving average: `python -m forge.tf1_run OUT`."""

import sys
from pathlib import Path

import numpy as np

from forge import tf1_kit as kit
from forge.tf1_bert import classifier
from forge.tf1_kit import modeling, tf
from forge.tf1_layers import PREFIX, SHAPE


def make(folder, seed, steps):
    """The embeddings are frozen, and noise stands in for the gradients of all else."""
    settings = SHAPE | {"vocab_size": kit.write_wordpieces(folder)}
    kit.write_json(folder / "bert_config.json", settings)
    random = np.random.default_rng(seed)
    with tf.Graph().as_default(), tf.Session() as session:
        classifier(modeling.BertConfig.from_dict(settings))
        weights = tf.trainable_variables()
        trained = [each for each in weights if "embeddings" not in each.name]
        frozen = [each for each in weights if "embeddings" in each.name]
        slots = [tf.get_variable(f"{each.op.name}/adam_m", each.shape) for each in trained]
        average = tf.train.ExponentialMovingAverage(0.6)
        follow = average.apply(trained)
        counter, saver = tf.train.create_global_step(), tf.train.Saver()

        def draw(variables, spread, around):
            values = [random.normal(around(each), spread, each.shape) for each in variables]
            feeds = {
                each.initializer.inputs[1]: v for each, v in zip(variables, values, strict=True)
            }
            session.run([each.initializer for each in variables], feeds)

        session.run(tf.global_variables_initializer())
        draw(weights, 0.2, lambda each: each.op.name.endswith("gamma"))
        for step in steps:
            now = session.run({each.name: each for each in trained})
            draw(trained, 0.03, lambda each, now=now: now[each.name])
            draw(slots, 1.0, lambda _: 0)
            session.run(follow)
            counter.load(step, session)
            saver.save(session, str(folder / PREFIX), step)
        (export := folder / "export").mkdir()
        shadows = {each.op.name: each for each in (*frozen, *map(average.average, trained))}
        tf.train.Saver(shadows).save(session, str(export / PREFIX))


def main(out):
    make(out / "run", seed=0, steps=(900, 1000, 1100))
    make(out / "other-seed", seed=1, steps=(1200,))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
