"""What a stranger's folder may not ask of the library that loads it."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

AS_DATA: dict[str, Any] = {"trust_remote_code": False, "local_files_only": True}
"""The arguments with which every folder is loaded."""

# Each makes transformers fetch or import code, and not all heed `trust_remote_code`.
_BRINGS_CODE = re.compile(
    r"auto_map|custom_pipelines|custom_generate|quantization_config|use_kernels|kernel_config"
    r"|_?(attn|experts)_implementation(_internal)?"
)
_BUILT_IN = (None, "eager", "sdpa")
_MODULES = ("sentence_transformers.models.Transformer", "pylate.models.Dense.Dense")


def refuse_code(folder: Path) -> None:
    for path in sorted(folder.rglob("*config*.json")):
        for key in requests_for_code(json.loads(path.read_bytes())):
            raise ValueError(f"{path.name} has {key}, which could bring in code")
    if (modules := folder / "modules.json").is_file():
        for module in json.loads(modules.read_bytes()):
            if module["type"] not in _MODULES:
                raise ValueError(f"{modules.name} names {module['type']}, which could be any code")


def requests_for_code(settings: object) -> Iterator[str]:
    if isinstance(settings, dict):
        for key, value in settings.items():
            if _BRINGS_CODE.fullmatch(key) and value and value not in _BUILT_IN:
                yield key
            elif key != "label2id":
                yield from requests_for_code(value)
