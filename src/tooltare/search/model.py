"""The embedding model's files: where they are, and fetching the default ones."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import private_dir, write_atomic

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
SHA256 = {
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    WEIGHTS[0]: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}


@dataclass(frozen=True)
class Model:
    tokenizer: Path
    weights: Path
    digest: str  # of both files, so that two models never share a vector


def find_model(folder: str | None) -> Model | None:
    """The model in `search.model`, or else the default one, which is None until it is fetched whole."""
    if folder is None:
        root = _default_folder()
        if any(_sha256(root / name) != wanted for name, wanted in SHA256.items()):
            return None
        return Model(root / TOKENIZER, root / WEIGHTS[0], "".join(SHA256.values()))
    root = Path(folder).expanduser()
    tokenizer = _sha256(root / TOKENIZER)
    for name in WEIGHTS:
        if tokenizer and (weights := _sha256(root / name)):
            return Model(root / TOKENIZER, root / name, tokenizer + weights)
    raise TooltareError(f"search.model must be a folder with {TOKENIZER} and model.onnx, and {root} is not")


def fetch_model() -> Model:
    """Copy the default model from the user's Hugging Face cache if it is there, and download it if not."""
    import huggingface_hub as hub

    root = private_dir(_default_folder())
    for name, wanted in SHA256.items():
        if _sha256(root / name) == wanted:
            continue
        cached = hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
        if isinstance(cached, str) and _sha256(Path(cached)) == wanted:
            write_atomic(root / name, Path(cached).read_bytes())
            continue
        try:
            hub.hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=root, token=False, force_download=True)
        except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
            cause = "HF_HUB_OFFLINE is set" if hub.is_offline_mode() else str(error.__cause__ or error)
            raise TooltareError(
                f"can't download {REPOSITORY} ({cause}). Go online, or point search.model at a copy"
            ) from error
    if model := find_model(None):
        return model
    raise TooltareError(f"the download of {REPOSITORY} has the wrong checksum. Check HF_ENDPOINT and any proxy")


def _default_folder() -> Path:
    return paths.cache_dir() / "model"


def _sha256(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
