"""A lab's own model: shared tensors, a tuple that matters, sampling, and an infinite buffer."""

import torch
from huggingface_hub import PyTorchModelHubMixin


class Sampler(torch.nn.Module, PyTorchModelHubMixin):
    def __init__(self, sizes=(5, 4), noise=None, options=None):
        super().__init__()
        self.sizes, self.noise, self.options = sizes, noise, options
        self.embed = torch.nn.Embedding(*sizes)
        self.norm = torch.nn.BatchNorm1d(sizes[1])
        self.project = torch.nn.Linear(sizes[1], sizes[0], bias=False)
        self.project.weight = self.embed.weight
        self.unused = torch.nn.Parameter(torch.randn(2, dtype=torch.bfloat16))
        self.register_buffer("ban", torch.tensor([-torch.inf] + [0.0] * (sizes[0] - 1)))

    def forward(self, ids):
        hidden = self.norm(self.embed(ids)) * (2 if isinstance(self.sizes, tuple) else 1)
        logits = self.project(hidden + torch.randn_like(hidden)) + self.ban
        return {"logits": logits, "choice": logits.argmax(-1)}


class Larger(Sampler):
    def __init__(self, **options):
        super().__init__(**options)
        self.extra = torch.nn.Linear(1, 1)


class Smaller(Sampler):
    def __init__(self, **options):
        super().__init__(**options)
        del self.unused


class Stack(Sampler):
    """It repeats, casts and reaches into its layers, and keeps what no file holds."""

    def __init__(self):
        super().__init__()
        layer = torch.nn.TransformerEncoderLayer(4, 2, 8)
        self.encoder = torch.nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        normed = torch.nn.utils.parametrizations.weight_norm(torch.nn.Linear(4, 4))
        self.steps = torch.nn.ModuleDict({"normed": normed, "lstm": torch.nn.LSTM(4, 4)})
        self.precise = torch.nn.Linear(4, 4).double()
        self.register_buffer("prior", layer.linear1.weight.detach()[:4].clone(), persistent=False)

    def forward(self, ids):
        hidden, _ = self.steps["lstm"](self.steps["normed"](self.encoder(self.embed(ids))))
        return self.project(hidden @ self.prior), hidden.double() @ self.precise.weight


class KeepsAView(Sampler):
    def __init__(self):
        super().__init__()
        self.codebook = self.embed.weight.detach()

    def forward(self, ids):
        return (self.embed(ids) @ self.codebook.T).argmax(-1)


def inputs():
    return [{"ids": torch.randint(5, (6,))}, (torch.arange(5),)]
