"""A folder that `hubport.load_model` loads into the user's own PyTorch class."""

from hubport.targets.library import Library

BUNDLE = Library(
    name="pytorch",
    package="bundle",
    flags=("--class", "--inputs", "--metadata"),
    architecture=lambda target, _: target.auto_class.partition(":")[2] or "torch.nn.Module",
    allows_nonfinite_weights=True,  # the class may keep a mask of infinities
    has_dtype_in_config=False,  # every key of config.json is an argument of the class
    needs_same_device=True,  # one seed gives other numbers on a GPU than on the CPU
    leaves_evidence=False,  # the inputs are the user's own data
    method=lambda *_: "on the same inputs, in the model's own precision",
)
