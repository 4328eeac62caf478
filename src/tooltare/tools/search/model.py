"""The embedding model's files: where they are, and fetching the default ones."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from tooltare import paths
from tooltare.errors import TooltareError
from tooltare.files import private_dir, write_atomic
from tooltare.tools.prose import summary

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER = "tokenizer.json"
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
SHA256 = {
    TOKENIZER: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
    WEIGHTS[0]: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
}


@dataclass(frozen=True)
class EmbeddingModel:
    tokenizer: Path
    weights: Path
    digest: str  # of both files, so that two models never share a vector


def find_model(folder: str | None) -> EmbeddingModel | None:
    """The model in `search.model`, or else the default one, which is None until it is fetched whole."""
    if folder is None:
        whole = all(_sha256(_default_folder() / name) == wanted for name, wanted in SHA256.items())
        return _default_model() if whole else None
    root = Path(folder).expanduser()
    tokenizer = _sha256(root / TOKENIZER)
    for name in WEIGHTS:
        if tokenizer and (weights := _sha256(root / name)):
            return EmbeddingModel(root / TOKENIZER, root / name, tokenizer + weights)
    raise TooltareError(f"search.model must be a folder with {TOKENIZER} and model.onnx, and {root} is not")


def fetch_model() -> EmbeddingModel:
    from filelock import FileLock

    root = private_dir(_default_folder())
    with FileLock(root / "fetch.lock", mode=0o600):
        for name, wanted in SHA256.items():
            if _sha256(root / name) != wanted:
                write_atomic(root / name, _fetch(name, root / "download"))
    return _default_model()


def _fetch(name: str, scratch: Path) -> bytes:
    """From the user's Hugging Face cache if it is there, and else from the hub."""
    import shutil

    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if isinstance(cached, str) and _sha256(Path(cached)) == SHA256[name]:
        return Path(cached).read_bytes()
    try:
        file = Path(hub.hf_hub_download(REPOSITORY, name, revision=REVISION, local_dir=scratch, token=False))
    except Exception as error:  # the client raises its own errors, its HTTP library's and the system's
        cause = "HF_HUB_OFFLINE is set" if hub.is_offline_mode() else summary(str(error.__cause__ or error), 200)
        raise TooltareError(f"can't download {REPOSITORY} ({cause}). Go online, or set search.model") from error
    else:
        if _sha256(file) != SHA256[name]:
            raise TooltareError(f"the download of {REPOSITORY} has the wrong checksum. Check HF_ENDPOINT and any proxy")
        return file.read_bytes()
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _default_model() -> EmbeddingModel:
    return EmbeddingModel(
        _default_folder() / TOKENIZER, _default_folder() / WEIGHTS[0], SHA256[TOKENIZER] + SHA256[WEIGHTS[0]]
    )


def _default_folder() -> Path:
    return paths.cache_dir() / "model"


def _sha256(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None
